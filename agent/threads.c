#include "agent/threads.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/memory.h"
#include "agent/problems.h"
#include "agent/state.h"
#include "common/hash.h"

/* A key and not __thread, whose first use in a loaded library allocates, and aborts if it fails. */
static pthread_key_t key;
static struct thread *_Atomic slots[MAX_THREADS];
struct thread *_Atomic thread_shortcuts[1 << SHORTCUT_BITS];
static void (*exit_hook)(struct thread *thread);

static void release(void *slot)
{
    struct thread *thread = slot;

    thread->is_inside = false;
    exit_hook(thread);
    thread->owner = NULL;
    thread->taken = false;
}

int threads_init(void (*on_exit)(struct thread *thread))
{
    exit_hook = on_exit;
    return -pthread_key_create(&key, release);
}

static struct thread *add_slot(unsigned index)
{
    struct thread *thread = memory_reserve(sizeof *thread), *none = NULL;

    if (!thread) {
        fault(ENOMEM, "out of memory for a launching thread");
        return NULL;
    }
    for (unsigned kind = 0; kind < LAUNCH_KINDS; kind++)
        picker_init(&thread->pickers[kind], hash_mix(agent.instance, index * LAUNCH_KINDS + kind));
    call_log_init(&thread->log);
    if (!atomic_compare_exchange_strong(&slots[index], &none, thread))
        munmap(thread, sizeof *thread);
    return slots[index];
}

static struct thread *take_slot(void)
{
    for (unsigned index = 0; index < MAX_THREADS; index++) {
        struct thread *thread = slots[index] ? slots[index] : add_slot(index);
        if (!thread)
            return NULL;
        if (thread->taken || atomic_exchange(&thread->taken, true))
            continue;
        if (pthread_setspecific(key, thread)) {
            thread->taken = false;
            return NULL;
        }
        for (unsigned kind = 0; kind < LAUNCH_KINDS; kind++)
            picker_set_limit(&thread->pickers[kind], options.rate_limit[kind]);
        thread->has_made_node = false;
        thread->tid = (uint32_t)gettid();
        thread->error_number = &errno;
        thread->owner = __builtin_thread_pointer();
        stack_walker_reset(&thread->walker);
        return thread;
    }
    return NULL;
}

struct thread *thread_if_known(void)
{
    return pthread_getspecific(key);
}

/* Of two threads with one shortcut the first keeps it, or they would fight over its cache line. */
struct thread *thread_look_up(void)
{
    int saved_errno = errno;
    struct thread *_Atomic *shortcut = shortcut_of(__builtin_thread_pointer());
    struct thread *thread = thread_if_known() ?: take_slot(), *other = *shortcut;
    const void *owner = other ? other->owner : NULL;

    if (!owner || shortcut_of(owner) != shortcut)
        *shortcut = thread;
    errno = saved_errno;
    return thread;
}

struct thread *thread_at(unsigned index)
{
    return index < MAX_THREADS ? slots[index] : NULL;
}
