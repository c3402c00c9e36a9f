#include "agent/records.h"

#include <stdlib.h>

#include "agent/budget.h"
#include "agent/buffers.h"
#include "agent/correlation.h"
#include "agent/cupti.h"
#include "agent/leak.h"
#include "agent/log.h"
#include "agent/operations.h"
#include "agent/probes.h"
#include "agent/problems.h"
#include "agent/sites.h"
#include "agent/tracing.h"

enum {
    BUFFERS_PILING_UP = 512,
    KERNEL_RECORD_BYTES = 216,
};

#define PILE_PATIENCE_NS (30 * NS_PER_S)
#define FINISH_POLL_NS (5 * NS_PER_MS)
#define CLOCK_SLACK_NS (50 * NS_PER_MS)

static _Atomic uint64_t records_read, records_kept;
static uint64_t longest_flush_ns;

/* The rest is guarded by the correlation lock. */
static struct {
    struct gputap_message head;
    struct gputap_kernel kernels[250];
} message;

/* No group of 16 reaches into a page that is still untouched, where a BPF read would fail. */
static _Alignas(128) const struct cupti_kernel *batch[ACTIVITY_BATCH_MAX + ACTIVITY_BATCH_PADDING];
static uint32_t batch_count;

struct clocks {
    uint64_t monotonic, realtime;
};

/* CUPTI's times are on the wall clock, so a step in that spoils the launches that span it. */
static bool has_usable_times(const struct cupti_kernel *kernel, const struct pick *pick,
                             struct clocks now)
{
    uint64_t age = now.monotonic - pick->monotonic_ns;
    int64_t step = (int64_t)(now.realtime - pick->realtime_ns - age);

    return kernel->start && kernel->end >= kernel->start &&
           kernel->end - kernel->start <= age + CLOCK_SLACK_NS &&
           llabs(step) <= (int64_t)(CLOCK_SLACK_NS + age / 1000);
}

static void flush_batch(void)
{
    if (batch_count)
        probe_activity_batch(batch, batch_count);
    batch_count = 0;
}

static void deliver(const struct cupti_kernel *kernel)
{
    const struct name *name = name_intern(kernel->name);

    counter_add(GPUTAP_KERNELS_SENT, 1);
    if (PROBE_LISTENERS(parcagpu_kernel_executed))
        probe_kernel_executed(kernel, name ? name->text : kernel->name);
    if (PROBE_LISTENERS(parcagpu_activity_batch)) {
        batch[batch_count++] = kernel;
        if (batch_count == ACTIVITY_BATCH_MAX)
            flush_batch();
    }
    message.kernels[message.head.count++] = kernel_as_message(kernel, name);
    if (message.head.count == COUNT_OF(message.kernels))
        message_flush(&message.head);
}

/* Long kernels are worth timing more often; tell the site that launched this one. */
static void learn_from(const struct cupti_kernel *kernel, const struct pick *pick)
{
    float duration = (float)(kernel->end - kernel->start) + 1, before = RELAXED(pick->site->need);

    SET_RELAXED(pick->site->need, before ? before + (duration - before) / 4 : duration);
    budget_note_kernel(pick->weight, (int64_t)(kernel->start - pick->realtime_ns),
                       kernel->end - kernel->start);
}

static void filter(const struct cupti_kernel *kernel, struct clocks now)
{
    struct admission *admission = correlation_find(kernel->correlation_id);

    if (!admission)
        return;
    records_kept++;

    bool timed = has_usable_times(kernel, &admission->pick, now);
    correlation_note_record(admission, timed, now.monotonic);
    if (!timed)
        return;
    if (admission->pick.site)
        learn_from(kernel, &admission->pick);
    deliver(kernel);
}

/* CUPTI cannot step over a half-written record, so the rest are counted by their bytes. */
static void count_unreadable(const __u8 *buffer, size_t used, const void *last_read)
{
    const __u8 *unread = last_read ? (const __u8 *)last_read + KERNEL_RECORD_BYTES : buffer;

    counter_add(GPUTAP_CUPTI_DROPPED,
                (uint64_t)MAX((buffer + used - unread) / KERNEL_RECORD_BYTES, 1));
}

/*
 * A flush that races with a graph launch can take a record for finished while that thread is still
 * writing it. It then has no times yet, or an invalid kind. Returns whether there was such a one.
 */
static bool read_buffer(__u8 *buffer, size_t used)
{
    struct cupti_kernel *record = NULL;
    uint64_t graph_kernels = 0, count = 0;
    bool has_unfinished = false;
    int result;

    correlation_lock();
    struct clocks now = {now_ns(), clock_ns(CLOCK_REALTIME)};
    while ((result = cupti.ActivityGetNextRecord(buffer, used, &record)) == CUPTI_OK) {
        count++;
        if (RELAXED(agent.sends_operations))
            operations_add(record);
        if (record->kind == CUPTI_KIND_COPY || record->kind == CUPTI_KIND_MEMSET)
            leak_note_transfer((const void *)record);
        if (record->kind != CUPTI_KIND_CONCURRENT_KERNEL && record->kind != CUPTI_KIND_KERNEL)
            continue;
        graph_kernels += record->graph_id != 0;
        has_unfinished |= !record->end;
        filter(record, now);
    }
    flush_batch();
    message_flush(&message.head);
    operations_flush();
    correlation_unlock();

    records_read += count;
    budget_charge_graph_kernels(graph_kernels);
    if (result == CUPTI_E_INVALID_KIND)
        count_unreadable(buffer, used, record);
    else if (result != CUPTI_E_NO_MORE_RECORDS)
        cupti_check(result, "cuptiActivityGetNextRecord");
    return has_unfinished || result != CUPTI_E_NO_MORE_RECORDS;
}

/* Called on CUPTI's thread, or on the worker inside a flush. */
static void take_back_buffer(void *context, __u32 stream, __u8 *buffer, size_t size, size_t used)
{
    int saved_errno = errno;
    size_t dropped = 0;

    (void)size;
    if (!buffer || agent.forked)
        return;

    bool has_unfinished = used && read_buffer(buffer, used);
    if (!CUPTI_CALL(ActivityGetNumDroppedRecords, context, stream, &dropped))
        counter_add(GPUTAP_CUPTI_DROPPED, dropped);
    buffers_take_back(buffer, has_unfinished);

    errno = saved_errno;
}

int records_init(void)
{
    message.head = ARRAY_HEAD(GPUTAP_MSG_KERNELS, struct gputap_kernel);
    if (buffers_init())
        return -ENOMEM;
    /* With a buffer for each thread, the default from 13.0, CUPTI leaks 80 bytes at each buffer. */
    if (cupti.version >= CUPTI_VERSION_13_0 &&
        CUPTI_CALL(ActivitySetAttribute, CUPTI_BUFFER_FOR_EACH_THREAD, &(size_t){1}, &(__u8){0}))
        return -EIO;
    return CUPTI_CALL(ActivityRegisterCallbacks, buffers_lend, take_back_buffer);
}

void records_poll(uint64_t now)
{
    static uint64_t last_tidy_ns;

    if (buffers_lent())
        CUPTI_CALL(ActivityFlushAll, 0);
    longest_flush_ns = MAX(longest_flush_ns, now_ns() - now);
    if (buffers_lent() < BUFFERS_PILING_UP) {
        last_tidy_ns = now;
    } else if (buffers_lent() > MAX_BUFFERS) {
        fault(ENOBUFS, "CUPTI holds over %d MB of records and does not return them",
              MAX_BUFFERS * (BUFFER_BYTES >> 10) >> 10);
    } else if (now - last_tidy_ns > PILE_PATIENCE_NS) {
        /* A kernel that never ends holds back every later record. Give it up. */
        tracing_force_flush();
    }
}

static bool are_records_awaited(void)
{
    return correlation_size() || agent.sends_operations;
}

void records_finish(uint64_t patience_ns)
{
    uint64_t deadline = now_ns() + patience_ns;

    while (buffers_lent() && !CUPTI_CALL(ActivityFlushAll, 0) && buffers_lent() &&
           are_records_awaited() && now_ns() < deadline)
        sleep_ns(FINISH_POLL_NS);
    if (are_records_awaited() && buffers_lent() && agent.state != GPUTAP_OFF)
        CUPTI_CALL(ActivityFlushAll, CUPTI_FLUSH_FORCED);
}

void records_describe(void)
{
    log_debug("%llu records read, %llu kept; CUPTI holds %u buffers; longest flush %.1f ms",
              (unsigned long long)atomic_exchange(&records_read, 0),
              (unsigned long long)atomic_exchange(&records_kept, 0), buffers_lent(),
              to_seconds(longest_flush_ns) * 1e3);
    longest_flush_ns = 0;
}
