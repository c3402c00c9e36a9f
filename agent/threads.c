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
static void (*exit_hook)(struct thread *thread);

static void release(void *slot)
{
    struct thread *thread = slot;

    thread->passage = OUTSIDE;
    exit_hook(thread);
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
        thread->tid = (uint32_t)gettid();
        stack_walker_reset(&thread->walker);
        return thread;
    }
    return NULL;
}

struct thread *thread_if_known(void)
{
    return pthread_getspecific(key);
}

struct thread *thread_self(void)
{
    struct thread *thread = thread_if_known();
    return thread ? thread : take_slot();
}

struct thread *thread_at(unsigned index)
{
    return index < MAX_THREADS ? slots[index] : NULL;
}
