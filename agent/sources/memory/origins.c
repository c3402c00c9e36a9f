#include "agent/sources/memory/origins.h"

#include "agent/base/options.h"
#include "agent/front/tensors.h"
#include "common/base.h"
#include "common/hash.h"

/* Stacks may cost this much at once, and then this share of the budget. */
#define LIKE_KNOWN_CREDIT_NS 30e6
#define NEW_CREDIT_NS 150e6
#define BUDGET_SHARE 0.05

enum {
    LONGEST_RUN = 16 /* of allocations after one launch that are told apart */
};

static uint64_t likeness_of(const struct thread *thread, struct allocating_thread *own,
                            const struct memory_call *call)
{
    uint64_t launches = RELAXED(thread->history.count);
    uintptr_t site = RELAXED(thread->history.sites[(launches - 1) % HISTORY_LAUNCHES]) >> 1;

    own->allocations = launches == own->launches ? MIN(own->allocations + 1, LONGEST_RUN) : 0;
    own->launches = launches;
    return hash_mix(hash_mix(site, (uintptr_t)__builtin_frame_address(0)),
                    own->allocations << 8 | (uint64_t)__builtin_clzll(call->bytes | 1));
}

static bool has_cache_frame(const struct frames *frames)
{
    for (size_t i = 0; i < frames->native_count; i++)
        if (is_in_tensor_cache(frames->native[i].address))
            return true;
    return false;
}

static bool has_credit(struct origins *origins, const struct memory_call *call, bool is_known)
{
    /*
     * A plain allocation from the driver is slow anyway, and too rare to be told by its likeness.
     */
    bool is_common = is_known && (call->is_tensor || call->is_pooled);

    return stack_debt_pay(&origins->debt, clock_ns(CLOCK_MONOTONIC_COARSE), BUDGET_SHARE) <
           (call->action == MEMORY_FAIL ? 2 * NEW_CREDIT_NS
            : is_common                 ? LIKE_KNOWN_CREDIT_NS
                                        : NEW_CREDIT_NS);
}

static void learn(struct origins *origins, struct known_origin *known, uint64_t likeness,
                  struct launching_thread *caller)
{
    uint64_t start_ns = now_ns();

    pthread_mutex_unlock(&origins->store.lock);

    struct taken_stack taken = stack_take(caller);
    pthread_mutex_lock(&origins->store.lock);
    *known = (struct known_origin){likeness, stack_store_keep(&origins->store, taken),
                                   has_cache_frame(&caller->walker.frames)};
    stack_debt_add(&origins->debt, start_ns);
}

/* Without a stack, what a program with PyTorch has from the driver is taken for the cache's. */
struct holder_key origin_of(struct origins *origins, const struct source *source,
                            struct thread *thread, const struct memory_call *call)
{
    struct holder_key key = {.device = (uint16_t)call->device};
    bool is_in_cache = RELAXED(tensors.cache_size);

    if (thread && options.stacks) {
        uint64_t likeness = likeness_of(thread, thread_part(thread, source->thread_offset), call);
        struct known_origin *known = &origins->known[likeness % COUNT_OF(origins->known)];

        key.is_guessed = !has_credit(origins, call, known->likeness == likeness);
        if (!key.is_guessed)
            learn(origins, known, likeness, launching(source->context, thread));
        if (known->likeness == likeness) {
            key.stack = known->stack;
            is_in_cache = known->is_in_cache;
        }
    }
    key.kind = call->is_tensor                   ? HOLDS_TENSORS
               : is_in_cache && !call->is_pooled ? HOLDS_CACHE
                                                 : HOLDS_DRIVER_MEMORY;
    return key;
}

void origins_clear(struct origins *origins)
{
    if (origins->store.memory)
        memset(origins->known, 0, sizeof origins->known);
    stack_store_clear(&origins->store);
}
