#include "agent/sources/memory/memory.h"

#include "agent/base/driver.h"
#include "agent/base/options.h"
#include "agent/front/contexts.h"
#include "agent/front/front.h"
#include "agent/front/tensors.h"
#include "agent/output/probes.h"
#include "agent/sources/memory/blocks.h"
#include "agent/sources/memory/origins.h"
#include "common/base.h"

/* PyTorch's own bound between its pools. A host-bound loop's tensors are mostly smaller. */
#define LARGE_TENSOR_BYTES (1 << 20)

/* Messages come quickly at first, so that a short recording has a few too. */
#define AGE_PER_INTERVAL 8
#define LONGEST_INTERVAL_NS (5 * NS_PER_S)
#define NEW_HIGH_INTERVAL_NS (500 * NS_PER_MS)
#define FAILURE_INTERVAL_NS NS_PER_S

enum {
    LISTED_HOLDERS = 512,
    HOLDERS_AT_FAILURE = 64,
};

/* Since the GPU's last message. */
struct mishaps {
    uint32_t failures, retries, lost;
    uint64_t request_bytes;
    struct kept_stack *request_stack;
};

struct memory {
    struct source source;
    struct origins origins;

    /* Guarded by the lock of the origins' store. */
    bool is_following;
    struct holders holders;
    struct blocks blocks;
    struct mishaps mishaps[MOST_MEMORY_DEVICES];
    struct gpu_memory gpus[MOST_MEMORY_DEVICES];
    uint64_t failed_ns; /* when a failure was last sent at once */

    /* Worker only. */
    uint64_t greeted_ns, sent_ns;
    uint64_t highest_bytes[MOST_MEMORY_DEVICES];
    struct kept_stack *stacks[LISTED_HOLDERS];
    struct {
        struct gputap_memory_use fixed;
        struct gputap_holder at[LISTED_HOLDERS];
    } message;
};

static struct memory *memory_of(struct source *source)
{
    return (struct memory *)source;
}

static pthread_mutex_t *lock_of(struct memory *memory)
{
    return &memory->origins.store.lock;
}

/* Hold the lock. Returns the stack of the request that failed, or NULL. */
static struct kept_stack *describe(struct memory *memory, uint32_t device,
                                   struct gputap_memory_use *message, struct holder_list list)
{
    struct mishaps mishaps = memory->mishaps[device];
    struct gpu_memory gpu = memory->gpus[device];

    memory->mishaps[device] = (struct mishaps){0};
    *message = (struct gputap_memory_use){
        MESSAGE_HEAD(GPUTAP_MSG_MEMORY, *message),
        now_ns(),
        device,
        mishaps.failures,
        mishaps.retries,
        mishaps.lost,
        .gpu_used_bytes = gpu.total - MIN(gpu.available, gpu.total),
        .gpu_total_bytes = gpu.total,
        .request_bytes = mishaps.request_bytes,
        .request_place = mishaps.request_stack ? mishaps.request_stack->message.place : 0};
    holders_take(&memory->holders, message, list);
    return mishaps.request_stack;
}

static void send_with_tail(const struct gputap_message *head)
{
    message_send(head, head->tail + (size_t)head->count * head->stride);
}

/* The program may be about to die, so its own thread sends this, with every stack that it names. */
RARE static void send_failure(struct memory *memory, uint32_t device)
{
    struct kept_stack *stacks[HOLDERS_AT_FAILURE + 1];
    struct {
        struct gputap_memory_use fixed;
        struct gputap_holder at[HOLDERS_AT_FAILURE];
    } message;

    stacks[0] = describe(memory, device, &message.fixed,
                         (struct holder_list){HOLDERS_AT_FAILURE, message.at, stacks + 1});
    for (size_t i = 0; i <= message.fixed.head.count; i++)
        if (stacks[i])
            message_send(&stacks[i]->message.head, stacks[i]->size);
    send_with_tail(&message.fixed.head);
}

/* Only inside the front's wrapper, and only in the relaxed mode, is this safe beside a capture. */
RARE static struct gpu_memory ask_driver(uint32_t device)
{
    struct gpu_memory gpu = {0};
    int mode = DRIVER_CAPTURE_MODE_RELAXED, current = -1;

    driver.ThreadExchangeStreamCaptureMode(&mode);
    if (!driver.CtxGetDevice(&current) && (uint32_t)current == device)
        driver.MemGetInfo_v2(&gpu.available, &gpu.total);
    driver.ThreadExchangeStreamCaptureMode(&mode);
    return gpu;
}

/* When the driver refuses PyTorch's cache, that frees what it can and asks again. */
RARE static void note_failure(struct memory *memory, const struct memory_call *call,
                              struct holder_key key)
{
    struct mishaps *mishaps = &memory->mishaps[call->device];
    uint64_t now = now_ns();

    if (key.kind == HOLDS_CACHE && RELAXED(tensors.real_failure)) {
        mishaps->retries++;
        return;
    }
    mishaps->failures++;
    mishaps->request_bytes = call->bytes;
    mishaps->request_stack = key.stack;
    if (now > memory->failed_ns + FAILURE_INTERVAL_NS) {
        memory->failed_ns = now;
        send_failure(memory, call->device);
    }
}

static void take_call(struct memory *memory, struct thread *thread, const struct memory_call *call)
{
    if (call->action != MEMORY_ALLOCATE && call->action != MEMORY_CREATE &&
        call->action != MEMORY_FAIL) {
        blocks_change(&memory->blocks, &memory->holders, call);
        return;
    }

    struct holder_key key = origin_of(&memory->origins, &memory->source, thread, call);
    if (!memory->is_following) /* it has stopped while the stack was taken */
        return;
    if (call->action == MEMORY_FAIL)
        note_failure(memory, call, key);
    else if (call->bytes && !blocks_add(&memory->blocks, &memory->holders, call,
                                        holders_find(&memory->holders, key)))
        memory->mishaps[call->device].lost++;
}

static void on_memory(struct source *self, struct thread *thread, const struct memory_call *call)
{
    struct memory *memory = memory_of(self);
    struct gpu_memory gpu = call->action == MEMORY_FAIL && !call->is_tensor
                                ? ask_driver(call->device)
                                : (struct gpu_memory){0};

    pthread_mutex_lock(lock_of(memory));
    if (gpu.total)
        memory->gpus[call->device] = gpu;
    if (memory->is_following)
        take_call(memory, thread, call);
    pthread_mutex_unlock(lock_of(memory));
}

/* Stacks do not change once they are kept, so no thread waits while they are sent. */
static void send_gpu(struct memory *memory, uint32_t device, struct gpu_memory gpu)
{
    struct gputap_memory_use *message = &memory->message.fixed;

    pthread_mutex_lock(lock_of(memory));
    memory->gpus[device] = gpu;

    bool is_in_use = gpu.total || level_bytes(holders_level(&memory->holders, device)) ||
                     memory->holders.gpus[device].most_used_bytes ||
                     memory->mishaps[device].failures;
    struct kept_stack *request =
        is_in_use
            ? describe(memory, device, message,
                       (struct holder_list){LISTED_HOLDERS, memory->message.at, memory->stacks})
            : NULL;
    pthread_mutex_unlock(lock_of(memory));
    if (!is_in_use)
        return;
    stack_store_send(&memory->origins.store, request);
    for (size_t i = 0; i < message->head.count; i++)
        stack_store_send(&memory->origins.store, memory->stacks[i]);
    send_with_tail(&message->head);
    memory->highest_bytes[device] = MAX(memory->highest_bytes[device], level_bytes(message->peak));
}

static void send_all(struct memory *memory, bool asks_driver)
{
    struct gpu_memory gpus[MOST_MEMORY_DEVICES] = {0};

    if (asks_driver)
        contexts_read_memory(gpus, COUNT_OF(gpus));
    for (uint32_t device = 0; device < MOST_MEMORY_DEVICES; device++)
        send_gpu(memory, device, gpus[device]);
    memory->sent_ns = now_ns();
}

/* A failure, or a peak that a kill might otherwise take with it. */
static bool has_news(struct memory *memory)
{
    bool has_any = false;

    pthread_mutex_lock(lock_of(memory));
    for (uint32_t device = 0; device < MOST_MEMORY_DEVICES; device++) {
        holders_level(&memory->holders, device);
        has_any |= memory->mishaps[device].failures ||
                   level_bytes(memory->holders.gpus[device].at_peak) >
                       memory->highest_bytes[device] + memory->highest_bytes[device] / 100;
    }
    pthread_mutex_unlock(lock_of(memory));
    return has_any;
}

static void set_following(struct memory *memory, bool is_following)
{
    tensors.least_bytes = !is_following                             ? 0
                          : options.memory == MEMORY_OF_ALL_TENSORS ? 1
                                                                    : LARGE_TENSOR_BYTES;
    pthread_mutex_lock(lock_of(memory));
    memory->is_following = is_following;
    blocks_clear(&memory->blocks);
    holders_clear(&memory->holders);
    origins_clear(&memory->origins);
    memset(memory->mishaps, 0, sizeof memory->mishaps);
    pthread_mutex_unlock(lock_of(memory));
    memset(memory->highest_bytes, 0, sizeof memory->highest_bytes);
}

/* Without the front, blocks would be freed unseen. */
static void tick(struct source *self)
{
    struct memory *memory = memory_of(self);
    uint64_t now = now_ns(), quiet_ns = now - memory->sent_ns;

    if (memory->is_following && !front_age_ns())
        set_following(memory, false);
    if (!memory->is_following)
        return;
    if (self->context->requests.is_greeting && !memory->origins.store.was_greeting)
        memory->greeted_ns = now;
    stack_store_renew(&memory->origins.store, &self->context->requests);
    if (quiet_ns >= MIN((now - memory->greeted_ns) / AGE_PER_INTERVAL, LONGEST_INTERVAL_NS) ||
        (quiet_ns >= NEW_HIGH_INTERVAL_NS && has_news(memory)))
        send_all(memory, true);
}

/* The driver may be shutting down. */
static void finish(struct source *self)
{
    if (memory_of(self)->is_following)
        send_all(memory_of(self), false);
}

static int start(struct source *self)
{
    memory_of(self)->greeted_ns = now_ns();
    set_following(memory_of(self), true);
    return 0;
}

static int stop(struct source *self)
{
    set_following(memory_of(self), false);
    return 0;
}

static bool is_wanted(const struct requests *requests)
{
    return options.memory && has_message_listener(requests);
}

const struct source_type memory_source = {
    .size = sizeof(struct memory),
    .thread_size = sizeof(struct allocating_thread),
    .is_wanted = is_wanted,
    .start = start,
    .stop = stop,
    .tick = tick,
    .finish = finish,
    .on_memory = on_memory,
};
