#include "agent/stack/ranges.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/base/memory.h"
#include "agent/stack/open_ranges.h"
#include "common/base.h"
#include "common/nvtx_abi.h"

enum {
    MAX_STARTED = 8, /* of a thread's stack, which leaves the rest for pushed ranges */
    MAX_LISTED = 1024,
    COPY_TRIES = 3,
};

struct level {
    const void *domain;
    uint64_t id; /* of a start/end range, which another thread may have ended; or 0 */
    struct nvtx_range range;
};

struct range_stack {
    atomic_uint
        changes;       /* odd while `levels` changes, which tells a reader that its copy is torn */
    unsigned depth;    /* of `levels` */
    unsigned started;  /* how many of those have an id */
    unsigned overflow; /* pushed on top of those, and not kept */
    struct level levels[NVTX_MAX_DEPTH];
};

static pthread_key_t key;
static atomic_bool have_key;
static const struct nvtx_observer *_Atomic observer;

/* Where other threads find a thread's stack. They copy it without faulting, as it may be freed. */
static struct listing {
    _Atomic uintptr_t handle; /* 0 if the place is free */
    struct range_stack *_Atomic stack;
} listings[MAX_LISTED];

static struct listing *listing_of(uintptr_t handle)
{
    for (struct listing *each = listings; each < listings + MAX_LISTED; each++)
        if (each->handle == handle)
            return each;
    return NULL;
}

static void list_stack(struct range_stack *stack)
{
    for (struct listing *each = listings; each < listings + MAX_LISTED; each++) {
        if (!each->handle &&
            atomic_compare_exchange_strong(&each->handle, &(uintptr_t){0}, pthread_self())) {
            each->stack = stack;
            return;
        }
    }
}

static void free_stack(void *stack)
{
    struct listing *listing = listing_of(pthread_self());

    if (listing) {
        listing->stack = NULL;
        listing->handle = 0;
    }
    free(stack);
}

/* Call before and after a change. Only the stack's own thread writes, so no lock is needed. */
static void count_change(struct range_stack *stack)
{
    unsigned changes = atomic_load_explicit(&stack->changes, memory_order_relaxed);

    atomic_store_explicit(&stack->changes, changes + 1, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
}

static void create_key(void)
{
    have_key = pthread_key_create(&key, free_stack) == 0;
}

bool ranges_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, create_key);
    return have_key;
}

static struct range_stack *own_stack(void)
{
    struct range_stack *stack = pthread_getspecific(key);
    int saved_errno = errno;

    if (!stack && (stack = calloc(1, sizeof *stack))) {
        if (pthread_setspecific(key, stack)) {
            free(stack);
            stack = NULL;
        } else {
            list_stack(stack);
        }
    }
    errno = saved_errno;
    return stack;
}

void ranges_observe(const struct nvtx_observer *next)
{
    observer = next;
}

static void tell_end(const struct nvtx_range *range)
{
    const struct nvtx_observer *told = observer;

    if (told)
        told->on_range(told->context, range, clock_ns(CLOCK_REALTIME));
}

static void remove_level(struct range_stack *stack, unsigned index)
{
    count_change(stack);
    stack->started -= stack->levels[index].id != 0;
    stack->depth--;
    memmove(&stack->levels[index], &stack->levels[index + 1],
            (stack->depth - index) * sizeof stack->levels[0]);
    count_change(stack);
}

static void remove_ended(struct range_stack *stack)
{
    for (unsigned i = stack->depth; stack->started && i-- > 0;)
        if (stack->levels[i].id && !open_ranges_has(stack->levels[i].id))
            remove_level(stack, i);
}

const char *ranges_name_at(unsigned depth)
{
    struct range_stack *stack = have_key ? pthread_getspecific(key) : NULL;

    if (stack && !depth)
        remove_ended(stack);
    return stack && depth < stack->depth ? stack->levels[stack->depth - 1 - depth].range.name
                                         : NULL;
}

static bool copy_stack(const struct listing *listing, struct range_stack *copy)
{
    const struct range_stack *stack = listing->stack;
    size_t head = offsetof(struct range_stack, levels);
    unsigned changes;

    if (!stack || peek(copy, stack, head) != head || copy->changes % 2 ||
        copy->depth > NVTX_MAX_DEPTH)
        return false;

    size_t size = copy->depth * sizeof copy->levels[0];
    return !size || (peek(copy->levels, stack->levels, size) == size &&
                     peek(&changes, &stack->changes, sizeof changes) == sizeof changes &&
                     changes == copy->changes && listing->stack == stack);
}

unsigned ranges_copy_names(uintptr_t handle, char names[NVTX_MAX_DEPTH][NVTX_NAME_MAX])
{
    const struct listing *listing = have_key && handle ? listing_of(handle) : NULL;
    struct range_stack copy;
    unsigned count = 0;

    for (int tries = 0; listing && tries < COPY_TRIES; tries++) {
        if (!copy_stack(listing, &copy))
            continue;
        for (unsigned i = copy.depth; i-- > 0;) {
            if (copy.levels[i].id && !open_ranges_has(copy.levels[i].id))
                continue;
            memcpy(names[count], copy.levels[i].range.name, NVTX_NAME_MAX);
            names[count++][NVTX_NAME_MAX - 1] = '\0';
        }
        break;
    }
    return count;
}

static int level_of(const struct range_stack *stack, const void *domain)
{
    int level = (int)stack->overflow;

    for (unsigned i = 0; i < stack->depth; i++)
        level += !stack->levels[i].id && stack->levels[i].domain == domain;
    return level;
}

static void begin(struct nvtx_range *range, bool may_end_elsewhere, const char *name)
{
    const struct nvtx_observer *told = observer;

    range->start_ns = told ? clock_ns(CLOCK_REALTIME) : 0;
    range->tid = told && may_end_elsewhere ? (uint32_t)gettid() : 0;
    *(char *)mempcpy(range->name, name, strnlen(name, NVTX_NAME_MAX - 1)) = '\0';
}

static void tell_start(const struct nvtx_range *range)
{
    const struct nvtx_observer *told = observer;

    if (told && range->start_ns)
        told->on_range(told->context, range, 0);
}

/* Once a push has overflowed, later ones must too, since the next pop takes an overflow first. */
static bool has_room(struct range_stack *stack)
{
    remove_ended(stack);
    return stack->depth < NVTX_MAX_DEPTH && !stack->overflow;
}

int ranges_push(const void *domain, const char *name)
{
    struct range_stack *stack = own_stack();

    if (!stack)
        return NVTX_NOT_TRACKED;

    int level = level_of(stack, domain);
    if (has_room(stack)) {
        struct level *top = &stack->levels[stack->depth];

        count_change(stack);
        stack->depth++;
        top->domain = domain;
        top->id = 0;
        begin(&top->range, false, name);
        count_change(stack);
        tell_start(&top->range);
    } else {
        stack->overflow++;
    }
    return level;
}

/* Each domain nests by itself, so the range to pop need not be the last one pushed. */
int ranges_pop(const void *domain)
{
    struct range_stack *stack = pthread_getspecific(key);

    if (stack && stack->overflow) {
        stack->overflow--;
        return level_of(stack, domain);
    }
    for (unsigned i = stack ? stack->depth : 0; i-- > 0;) {
        if (!stack->levels[i].id && stack->levels[i].domain == domain) {
            tell_end(&stack->levels[i].range);
            remove_level(stack, i);
            return level_of(stack, domain);
        }
    }
    return NVTX_NOT_TRACKED;
}

uint64_t ranges_start(const char *name)
{
    struct range_stack *stack = own_stack();
    struct level level = {0};

    begin(&level.range, true, name);
    level.id = open_ranges_add(&level.range);
    if (!open_ranges_has(level.id))
        return level.id;
    tell_start(&level.range);
    if (stack && has_room(stack) && stack->started < MAX_STARTED) {
        count_change(stack);
        stack->levels[stack->depth++] = level;
        stack->started++;
        count_change(stack);
    }
    return level.id;
}

void ranges_end(uint64_t id)
{
    struct nvtx_range range;

    if (open_ranges_remove(id, &range))
        tell_end(&range);
}
