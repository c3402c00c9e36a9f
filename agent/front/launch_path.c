/*
 * Where the stubs jump to, on the program's threads. A launch that the thread's shortcut covers is
 * counted here, and any other call goes on to wrappers.c.
 *
 * Between two launches, a framework pushes this code out of the processor's nearest caches and
 * branch predictors. So it is kept short and straight, and calls nothing but the driver. After a
 * change, read what the compiler has made of it.
 */
#include <string.h>

#include "agent/base/barrier.h"
#include "agent/front/wrappers.h"

typedef int kernel_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                            uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
typedef int kernel_ex_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

/* Returns the launch's site, with the thread past the barrier; or NULL if there is no shortcut. */
static ALWAYS_INLINE struct site_head *enter(struct thread *thread, const void *stream,
                                             uintptr_t function, const __u32 dimensions[static 6],
                                             bool is_dependent)
{
    const struct shortcut *shortcut = &thread->shortcut;

    history_prefetch(&thread->history);
    if (!LIKELY(stream == shortcut->stream))
        return NULL;

    struct site_head *site =
        site_among(shortcut->successors, (const void *)function, dimensions, is_dependent);
    if (!LIKELY(site && shortcut_covers(shortcut, site)))
        return NULL;

    /* As at the barrier, the mark comes before the look. Closing the barrier changes the epoch. */
    SET_RELAXED(thread->is_in_driver, true);
    atomic_signal_fence(memory_order_seq_cst);
    if (!LIKELY(shortcut->epoch == agent.shortcut_epoch)) {
        barrier_leave(thread);
        return NULL;
    }
    thread->is_in_front = true;
    return site;
}

static ALWAYS_INLINE int leave(struct thread *thread, struct site_head *site, int result)
{
    if (LIKELY(result == DRIVER_OK)) {
        shortcut_count(&thread->shortcut, site);
        history_add(&thread->history, (uintptr_t)site);
    }
    thread->is_in_front = false;
    barrier_leave(thread);
    return result;
}

/* The bits of `stub` are the entry's number. */
int wrap_call(CALL_PARAMETERS, double stub);

__attribute__((hot, aligned(64))) int wrap_call(CALL_PARAMETERS, double stub)
{
    size_t number;

    memcpy(&number, &stub, sizeof number);

    const struct entry *entry = &entries[number];
    bool is_launch = __atomic_load_n(&entry->role, __ATOMIC_ACQUIRE) == ROLE_LAUNCH;
    struct thread *thread = LIKELY(is_launch) ? thread_if_cached() : NULL;
    bool has_shortcut = LIKELY(thread && thread->shortcut.launches_left && !thread->is_in_front);
    const struct driver_launch_config *config = (const void *)a0;
    struct site_head *site;

    if (has_shortcut && entry->layout == LAYOUT_KERNEL) {
        const __u32 dimensions[] = {a1, a2, a3, a4, a5, a6};

        site = enter(thread, stream_of(entry, a8), a0, dimensions, false);
        if (LIKELY(site))
            return leave(
                thread, site,
                ((kernel_function *)entry->real)(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10));
    } else if (LIKELY(has_shortcut && entry->layout == LAYOUT_KERNEL_EX && config)) {
        site = enter(thread, stream_of(entry, (uintptr_t)config->stream), a1,
                     (const void *)&config->geometry, is_dependent_launch(config));
        if (LIKELY(site))
            return leave(thread, site, ((kernel_ex_function *)entry->real)(a0, a1, a2, a3));
    }
    return not_a_tail_call(wrap_fully(CALL_ARGUMENTS, entry));
}
