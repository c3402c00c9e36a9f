/*
 * Between two launches, a framework pushes this code out of the processor's nearest caches and
 * branch predictors. So it is kept short and straight, and most launches call nothing but the
 * driver. After a change, read what the compiler has made of it.
 */
#include "agent/front/launch_path.h"

#include <string.h>

#include "agent/base/barrier.h"
#include "agent/front/state.h"
#include "agent/front/wrappers.h"

#define KERNEL_EX_PARAMETERS uintptr_t a0, uintptr_t a1, uintptr_t a2, uintptr_t a3
#define KERNEL_EX_ARGUMENTS a0, a1, a2, a3
#define KERNEL_PARAMETERS                                                                          \
    KERNEL_EX_PARAMETERS, uintptr_t a4, uintptr_t a5, uintptr_t a6, uintptr_t a7, uintptr_t a8,    \
        uintptr_t a9, uintptr_t a10
#define KERNEL_ARGUMENTS KERNEL_EX_ARGUMENTS, a4, a5, a6, a7, a8, a9, a10

enum {
    LAUNCH_WRAPPERS = 12
};

typedef int kernel_function(KERNEL_PARAMETERS);
typedef int kernel_ex_function(KERNEL_EX_PARAMETERS);

/* What one wrapper stands for. `real` is set last, and is NULL while the wrapper is free. */
struct wrapped {
    _Alignas(32) void *_Atomic real;
    void *default_stream;
    const struct entry *entry;
};

LAUNCH_PATH_DATA static struct wrapped all_wrapped[LAUNCH_WRAPPERS];

/* Returns the launch's site, with the thread past the barrier; or NULL if there is no shortcut. */
static ALWAYS_INLINE struct site_head *enter(struct thread *thread, const void *stream,
                                             uintptr_t function, const __u32 dimensions[static 6],
                                             bool is_dependent)
{
    const struct shortcut *shortcut = &thread->shortcut;

    if (!LIKELY(shortcut->launches_left && !thread->is_in_front && stream == shortcut->stream))
        return NULL;
    history_prefetch(&thread->history);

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

RARE static void tell_of_watched(struct thread *thread)
{
    int saved_errno = *thread->error_number;

    front.listener.on_watched(front.listener.context, thread);
    *thread->error_number = saved_errno;
}

static ALWAYS_INLINE int leave(struct thread *thread, struct site_head *site, int result)
{
    if (LIKELY(result == DRIVER_OK)) {
        shortcut_count(&thread->shortcut, site);
        history_add(&thread->history, (uintptr_t)site);
        if (!LIKELY(!RELAXED(site->is_watched)))
            tell_of_watched(thread);
    }
    thread->is_in_front = false;
    barrier_leave(thread);
    return result;
}

static ALWAYS_INLINE int wrap_kernel(KERNEL_PARAMETERS, const struct wrapped *wrapped)
{
    kernel_function *real = atomic_load_explicit(&wrapped->real, memory_order_acquire);
    struct thread *thread = thread_if_cached();
    const __u32 dimensions[] = {a1, a2, a3, a4, a5, a6};
    struct site_head *site =
        LIKELY(thread) ? enter(thread, (void *)a8 ?: wrapped->default_stream, a0, dimensions, false)
                       : NULL;

    if (LIKELY(site))
        return leave(thread, site, real(KERNEL_ARGUMENTS));
    return wrap_fully(KERNEL_ARGUMENTS, 0, 0, 0, 0, 0, wrapped->entry);
}

static ALWAYS_INLINE int wrap_kernel_ex(KERNEL_EX_PARAMETERS, const struct wrapped *wrapped)
{
    kernel_ex_function *real = atomic_load_explicit(&wrapped->real, memory_order_acquire);
    struct thread *thread = thread_if_cached();
    const struct driver_launch_config *config = (const void *)a0;
    struct site_head *site =
        LIKELY(thread && config)
            ? enter(thread, config->stream ?: wrapped->default_stream, a1,
                    (const void *)&config->geometry, is_dependent_launch(config))
            : NULL;

    if (LIKELY(site))
        return leave(thread, site, real(KERNEL_EX_ARGUMENTS));
    return wrap_fully(KERNEL_EX_ARGUMENTS, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, wrapped->entry);
}

/*
 * Each function gets a copy of its own, since a stub would add a jump, a page and a table. The two
 * that most programs call are hot, so that they lie beside wrap_tensor. The rest are enough for the
 * other exported functions, and for any of the same names that cuGetProcAddress returns.
 */
// clang-format off
#define EACH_WRAPPER(X)                                                                            \
    X(0, KERNEL, hot, "cuLaunchKernel") X(1, KERNEL_EX, hot, "cuLaunchKernelEx")                   \
    X(2, KERNEL, , NULL) X(3, KERNEL, , NULL) X(4, KERNEL, , NULL) X(5, KERNEL, , NULL)            \
    X(6, KERNEL, , NULL) X(7, KERNEL, , NULL) X(8, KERNEL, , NULL)                                 \
    X(9, KERNEL_EX, , NULL) X(10, KERNEL_EX, , NULL) X(11, KERNEL_EX, , NULL)
// clang-format on

#define DEFINE(number, layout, heat, only_for)                                                     \
    __attribute__((heat, aligned(64))) static int wrapper_##number(layout##_PARAMETERS)            \
    {                                                                                              \
        return WRAP_##layout(layout##_ARGUMENTS, &all_wrapped[number]);                            \
    }
#define WRAP_KERNEL wrap_kernel
#define WRAP_KERNEL_EX wrap_kernel_ex
#define DESCRIBE(number, layout, heat, only_for) {wrapper_##number, LAYOUT_##layout, only_for},

EACH_WRAPPER(DEFINE)

static const struct {
    const void *address;
    enum parameter_layout layout;
    const char *only_for; /* an entry's name, or NULL */
} wrappers[LAUNCH_WRAPPERS] = {EACH_WRAPPER(DESCRIBE)};

static const void *take(const struct entry *entry)
{
    for (unsigned i = 0; i < LAUNCH_WRAPPERS; i++) {
        if (wrappers[i].layout != entry->layout || all_wrapped[i].real ||
            (wrappers[i].only_for && strcmp(wrappers[i].only_for, entry->name ?: "") != 0))
            continue;
        all_wrapped[i].default_stream = stream_of(entry, 0);
        all_wrapped[i].entry = entry;
        all_wrapped[i].real = entry->real;
        return wrappers[i].address;
    }
    return NULL;
}

static const void *unwrap(const void *address)
{
    for (unsigned i = 0; i < LAUNCH_WRAPPERS; i++)
        if (wrappers[i].address == address)
            return all_wrapped[i].real;
    return NULL;
}

const struct own_wrappers launch_wrappers = {take, unwrap};
