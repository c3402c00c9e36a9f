#include "agent/stack/ranges.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/stack/open_ranges.h"
#include "common/base.h"
#include "common/nvtx_abi.h"

enum {
    MAX_STARTED = 8 /* of a thread's stack, which leaves the rest for pushed ranges */
};

struct level {
    const void *domain;
    uint64_t id; /* of a start/end range, which another thread may have ended; or 0 */
    struct nvtx_range range;
};

struct range_stack {
    unsigned depth;    /* of `levels` */
    unsigned started;  /* how many of those have an id */
    unsigned overflow; /* pushed on top of those, and not kept */
    struct level levels[NVTX_MAX_DEPTH];
};

static pthread_key_t key;
static atomic_bool have_key;
static const struct nvtx_observer *_Atomic observer;

static void create_key(void)
{
    have_key = pthread_key_create(&key, free) == 0;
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

    if (!stack && (stack = calloc(1, sizeof *stack)) && pthread_setspecific(key, stack)) {
        free(stack);
        stack = NULL;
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
    stack->started -= stack->levels[index].id != 0;
    stack->depth--;
    memmove(&stack->levels[index], &stack->levels[index + 1],
            (stack->depth - index) * sizeof stack->levels[0]);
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
        struct level *top = &stack->levels[stack->depth++];

        top->domain = domain;
        top->id = 0;
        begin(&top->range, false, name);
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
        stack->levels[stack->depth++] = level;
        stack->started++;
    }
    return level.id;
}

void ranges_end(uint64_t id)
{
    struct nvtx_range range;

    if (open_ranges_remove(id, &range))
        tell_end(&range);
}
