#include "agent/sources/stack_store.h"

#include <sys/mman.h>

#include "agent/base/memory.h"
#include "agent/base/options.h"
#include "agent/output/probes.h"
#include "common/base.h"
#include "common/hash.h"

#define SEND_AGAIN_NS (60 * NS_PER_S)

struct store_memory {
    struct kept_stack *buckets[2048];
    _Alignas(uint64_t) char bytes[32 << 20];
};

struct taken_stack stack_of_frames(const char *frames, size_t size)
{
    return (struct taken_stack){frames, size, hash_bytes(frames, size, 0)};
}

struct taken_stack stack_take(struct launching_thread *caller)
{
    size_t size = stack_capture(&caller->walker, caller->scratch,
                                sizeof caller->scratch - sizeof caller->stack);

    return stack_of_frames(caller->scratch, size);
}

void *stack_store_take_room(struct stack_store *store, size_t size)
{
    size = roundup(size, sizeof(uint64_t));
    if (!store->memory || size > sizeof store->memory->bytes - store->used)
        return NULL;
    store->used += size;
    return store->memory->bytes + store->used - size;
}

struct kept_stack *stack_store_keep(struct stack_store *store, struct taken_stack taken)
{
    store->memory = store->memory ?: memory_reserve(sizeof *store->memory);
    if (!store->memory)
        return NULL;

    struct kept_stack **bucket =
        &store->memory->buckets[taken.place % COUNT_OF(store->memory->buckets)];
    struct kept_stack *stack = *bucket;

    while (stack && stack->message.place != taken.place)
        stack = stack->next;
    if (stack || !(stack = stack_store_take_room(store, sizeof *stack + taken.size)))
        return stack;
    *stack = (struct kept_stack){*bucket,
                                 0,
                                 (uint32_t)(sizeof stack->message + taken.size),
                                 {MESSAGE_HEAD(GPUTAP_MSG_STACK, stack->message), taken.place}};
    memcpy(stack + 1, taken.frames, taken.size);
    return *bucket = stack;
}

void stack_store_clear(struct stack_store *store)
{
    if (store->used)
        madvise(store->memory, sizeof *store->memory, MADV_DONTNEED);
    store->used = 0;
}

uint64_t stack_store_send(const struct stack_store *store, struct kept_stack *stack)
{
    if (!stack)
        return 0;
    if (stack->sent_in != store->epoch + 1)
        message_send(&stack->message.head, stack->size);
    stack->sent_in = store->epoch + 1;
    return stack->message.place;
}

bool stack_store_renew(struct stack_store *store, const struct requests *requests)
{
    uint64_t now = now_ns();
    bool is_due = (requests->is_greeting && !store->was_greeting) || !store->epoch_ns ||
                  now > store->epoch_ns + SEND_AGAIN_NS;

    store->was_greeting = requests->is_greeting;
    if (is_due) {
        store->epoch_ns = now;
        store->epoch++;
    }
    return is_due;
}

/* A nanosecond is added, since a budget that is off is infinite. */
double stack_debt_pay(struct stack_debt *debt, uint64_t now, double budget_share)
{
    double earned_ns = (double)(now - MIN(debt->paid_ns, now) + 1) * options.budget * budget_share;

    debt->ns = MAX(debt->ns - earned_ns, 0);
    debt->paid_ns = now;
    return debt->ns;
}

void stack_debt_add(struct stack_debt *debt, uint64_t start_ns)
{
    uint64_t ns = now_ns() - start_ns;

    counter_add(GPUTAP_OVERHEAD_NS, ns);
    debt->ns += (double)ns;
}
