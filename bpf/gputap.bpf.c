// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Copies what the agent's probes offer into the ring buffer cupti_events, and counts what does not
 * fit. Attach on_message for provider gputap, or the on_parcagpu_ programs; of on_parcagpu_batch
 * and on_parcagpu_kernel only one, since both see every kernel.
 */
#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <stdbool.h>
#include <stddef.h>

#include "bpf/probe_spec.h"

#define BPF_USDT_MAX_SPEC_CNT PROBE_SPECS
#include <bpf/bpf_helpers.h>
#include <bpf/usdt.bpf.h>

#include <gputap/events.h>
#include <gputap/messages.h>

#include "bpf/settings.h"
#include "common/cupti_abi.h"

char LICENSE[] SEC("license") = "GPL";

#define SAME_PLACE(ours, theirs)                                                                   \
    (__builtin_offsetof(struct probe_spec, ours) ==                                                \
     __builtin_offsetof(struct __bpf_usdt_spec, theirs))

_Static_assert(sizeof(struct probe_spec) == sizeof(struct __bpf_usdt_spec) &&
                   SAME_PLACE(cookie, usdt_cookie) && SAME_PLACE(count, arg_cnt) &&
                   SAME_PLACE(arguments[1].value, args[1].val_off) &&
                   SAME_PLACE(arguments[1].register_offset, args[1].reg_off) &&
                   SAME_PLACE(arguments[1].is_signed, args[1].arg_signed) &&
                   SAME_PLACE(arguments[1].unused_bits, args[1].arg_bitshift) &&
                   (int)IN_REGISTER == BPF_USDT_ARG_REG && (int)IN_MEMORY == BPF_USDT_ARG_REG_DEREF,
               "libbpf has changed its description of a probe's arguments");

#define BATCH_MAX 128

/* Once the ring is half full, each process may add only this much in each period. */
#define FAIR_BYTES (256 << 10)
#define PERIOD_NS 100000000

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 32 << 20);
} cupti_events SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 16384);
    __type(key, __u32);
    __type(value, struct gputap_losses);
} losses SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct bpf_settings);
} settings SEC(".maps");

struct sender {
    __u32 pid, tid;
    struct gputap_losses *losses;
    bool is_new;
};

/* Ids are those of the collector's PID namespace. An attachment's cookie, if any, is the PID. */
static __always_inline bool identify(struct pt_regs *context, struct sender *sender)
{
    __u32 zero = 0;
    const struct bpf_settings *wanted = bpf_map_lookup_elem(&settings, &zero);
    __u64 ids = bpf_get_current_pid_tgid();
    struct bpf_pidns_info local = {};
    long cookie = bpf_usdt_cookie(context);

    if (wanted && wanted->pid_namespace_inode &&
        !bpf_get_ns_current_pid_tgid(wanted->pid_namespace_device, wanted->pid_namespace_inode,
                                     &local, sizeof local))
        ids = (__u64)local.tgid << 32 | local.pid;
    else if (wanted && wanted->pid_namespace_inode)
        ids |= (__u64)FOREIGN_PID << 32;

    __u32 pid = cookie ? (__u32)cookie : (__u32)(ids >> 32);
    *sender = (struct sender){pid, (__u32)ids, bpf_map_lookup_elem(&losses, &pid), false};
    if (!sender->losses) {
        struct gputap_losses none = {};
        bpf_map_update_elem(&losses, &pid, &none, BPF_NOEXIST);
        sender->losses = bpf_map_lookup_elem(&losses, &pid);
        sender->is_new = true;
    }
    return sender->losses;
}

/*
 * The last quarter of the ring is kept for counts, names and status. They are small, and while
 * they get through, the weights of the samples that are left stay right.
 */
static __always_inline bool has_room(const struct sender *sender, __u32 size, bool is_sample)
{
    struct gputap_losses *own = sender->losses;
    __u64 quarter = bpf_ringbuf_query(&cupti_events, BPF_RB_RING_SIZE) / 4;
    __u64 used = bpf_ringbuf_query(&cupti_events, BPF_RB_AVAIL_DATA);

    if (used < 2 * quarter)
        return true;
    if (is_sample && used > 3 * quarter)
        return false;

    __u64 period = bpf_ktime_get_ns() / PERIOD_NS;
    if (own->period != period) {
        own->period = period;
        own->period_bytes = 0;
    }
    if (own->period_bytes > (is_sample ? FAIR_BYTES : 2 * FAIR_BYTES))
        return false;
    own->period_bytes += size;
    return true;
}

static __always_inline void count_drop(const struct sender *sender, __u32 kernels)
{
    __sync_fetch_and_add(&sender->losses->events, 1);
    __sync_fetch_and_add(&sender->losses->kernels, kernels);
}

static __always_inline void count_unreadable(const struct sender *sender)
{
    __sync_fetch_and_add(&sender->losses->unreadable, 1);
}

/* Waking the collector costs the program microseconds, so mostly it is left to poll. */
static __always_inline void submit(const struct sender *sender, struct gputap_event *event,
                                   __u32 type, __u32 size)
{
    bool urgent = sender->is_new || bpf_ringbuf_query(&cupti_events, BPF_RB_AVAIL_DATA) >
                                        bpf_ringbuf_query(&cupti_events, BPF_RB_RING_SIZE) / 16;

    *event = (struct gputap_event){type, size, sender->pid, sender->tid,
                                   sender->losses->events + sender->losses->unreadable};
    bpf_ringbuf_submit(event, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/* `capacity` must be a constant, as the verifier wants of every reservation. */
static __always_inline bool copy_message(const struct sender *sender, const void *message,
                                         __u64 size, const __u32 capacity)
{
    struct gputap_event *event = bpf_ringbuf_reserve(&cupti_events, sizeof *event + capacity, 0);

    if (!event)
        return false;
    barrier_var(size);
    if (size > capacity || bpf_probe_read_user(event + 1, size, message)) {
        bpf_ringbuf_discard(event, BPF_RB_NO_WAKEUP);
        count_unreadable(sender);
    } else {
        submit(sender, event, GPUTAP_EVENT_MESSAGE, size);
    }
    return true;
}

static __always_inline bool copy_message_by_size(const struct sender *sender, const void *message,
                                                 __u32 size)
{
    if (size <= 256)
        return copy_message(sender, message, size, 256);
    if (size <= 1024)
        return copy_message(sender, message, size, 1024);
    if (size <= 2048)
        return copy_message(sender, message, size, 2048);
    if (size <= 4096)
        return copy_message(sender, message, size, 4096);
    if (size <= 10240)
        return copy_message(sender, message, size, 10240);
    if (size <= 16384)
        return copy_message(sender, message, size, 16384);
    return copy_message(sender, message, size, GPUTAP_MESSAGE_MAX);
}

SEC("usdt")
int BPF_USDT(on_message, const void *message, __u32 size)
{
    struct gputap_message head;
    struct sender sender;

    if (!identify(ctx, &sender))
        return 0;
    if (size > GPUTAP_MESSAGE_MAX || bpf_probe_read_user(&head, sizeof head, message)) {
        count_unreadable(&sender);
        return 0;
    }

    bool is_kernels = head.type == GPUTAP_MSG_KERNELS;
    if (!has_room(&sender, size, IS_SAMPLE(head.type)) ||
        !copy_message_by_size(&sender, message, size))
        count_drop(&sender, is_kernels ? head.count : 0);
    return 0;
}

/* Attached for the sake of a probe's semaphore alone. */
SEC("usdt")
int on_request(struct pt_regs *context)
{
    (void)context;
    return 0;
}

static __always_inline void *reserve(const struct sender *sender, const __u32 size, __u32 kernels)
{
    void *event = has_room(sender, size, true) ? bpf_ringbuf_reserve(&cupti_events, size, 0) : NULL;

    if (!event)
        count_drop(sender, kernels);
    return event;
}

static __always_inline void copy_text(char *to, __u32 size, const char *text)
{
    if (bpf_probe_read_user_str(to, size, text) < 0)
        to[0] = '\0';
}

SEC("usdt")
int BPF_USDT(on_parcagpu_correlation, __u32 id, __s32 cbid, const char *name)
{
    struct gputap_correlation_event *event;
    struct sender sender;

    if (!identify(ctx, &sender) || !(event = reserve(&sender, sizeof *event, 0)))
        return 0;
    event->time_ns = bpf_ktime_get_ns();
    event->correlation_id = id;
    event->cbid = cbid;
    copy_text(event->name, sizeof event->name, name);
    submit(&sender, &event->head, GPUTAP_EVENT_CORRELATION, sizeof *event - sizeof event->head);
    return 0;
}

static __always_inline void send_kernel(const struct sender *sender,
                                        const struct cupti_kernel *kernel)
{
    struct gputap_kernel_event *event = reserve(sender, sizeof *event, 1);

    if (!event)
        return;
    event->start_ns = kernel->start;
    event->end_ns = kernel->end;
    event->graph_node_id = kernel->graph_node_id;
    event->correlation_id = kernel->correlation_id;
    event->device = kernel->device;
    event->stream = kernel->stream;
    event->graph_id = kernel->graph_id;
    copy_text(event->name, sizeof event->name, kernel->name);
    submit(sender, &event->head, GPUTAP_EVENT_KERNEL, sizeof *event - sizeof event->head);
}

SEC("usdt")
int BPF_USDT(on_parcagpu_kernel, __u64 start, __u64 end, __u32 id, __u32 device, __u32 stream,
             __u32 graph_id, __u64 graph_node_id, const char *name)
{
    struct cupti_kernel kernel = {.start = start,
                                  .end = end,
                                  .correlation_id = id,
                                  .device = device,
                                  .stream = stream,
                                  .graph_id = graph_id,
                                  .graph_node_id = graph_node_id,
                                  .name = name};
    struct sender sender;

    if (identify(ctx, &sender))
        send_kernel(&sender, &kernel);
    return 0;
}

SEC("usdt")
int BPF_USDT(on_parcagpu_batch, const void *const *records, __u32 count)
{
    struct sender sender;

    if (!identify(ctx, &sender))
        return 0;
    if (count > BATCH_MAX)
        count_unreadable(&sender);
    for (__u32 i = 0; i < BATCH_MAX && i < count; i++) {
        struct cupti_kernel kernel;
        const void *record;

        if (bpf_probe_read_user((void *)&record, sizeof record, records + i) ||
            bpf_probe_read_user(&kernel, sizeof kernel, record))
            count_unreadable(&sender);
        else if (kernel.kind == CUPTI_KIND_CONCURRENT_KERNEL || kernel.kind == CUPTI_KIND_KERNEL)
            send_kernel(&sender, &kernel);
    }
    return 0;
}

SEC("usdt")
int BPF_USDT(on_parcagpu_error, __s32 code, const char *message, const char *component)
{
    struct gputap_error_event *event;
    struct sender sender;

    if (!identify(ctx, &sender) || !(event = reserve(&sender, sizeof *event, 0)))
        return 0;
    event->code = code;
    event->reserved = 0;
    copy_text(event->message, sizeof event->message, message);
    copy_text(event->component, sizeof event->component, component);
    submit(&sender, &event->head, GPUTAP_EVENT_ERROR, sizeof *event - sizeof event->head);
    return 0;
}
