#include "agent/base/threads.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/base/memory.h"
#include "agent/base/problems.h"

enum {
    MAX_PARTS = 16,
    CACHE_LINE = 64,
};

static struct thread_part parts[MAX_PARTS];
static size_t part_count, slot_size = sizeof(struct thread);

/* A key and not __thread, whose first use in a loaded library allocates, and aborts if it fails. */
static pthread_key_t key;
static struct thread *_Atomic slots[MAX_THREADS];
struct thread *_Atomic thread_cache[1 << THREAD_CACHE_BITS];

size_t threads_add_part(struct thread_part part)
{
    size_t offset = roundup(slot_size, CACHE_LINE);

    if (part_count < MAX_PARTS)
        parts[part_count] = part;
    part_count++;
    slot_size = offset + part.size;
    return offset;
}

static void release_slot(void *slot)
{
    struct thread *thread = slot;

    for (const struct thread_part *part = parts; part < parts + part_count; part++)
        if (part->release && !agent.forked)
            part->release(part->context, thread);
    thread->is_in_driver = false;
    thread->owner = NULL;
    thread->taken = false;
}

int threads_init(void)
{
    return part_count > MAX_PARTS ? -E2BIG : -pthread_key_create(&key, release_slot);
}

static struct thread *add_slot(unsigned index)
{
    struct thread *thread = memory_reserve(slot_size), *none = NULL;

    if (!thread) {
        fault(ENOMEM, "out of memory for a launching thread");
        return NULL;
    }
    thread->index = index;
    if (!atomic_compare_exchange_strong(&slots[index], &none, thread))
        munmap(thread, slot_size);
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
        thread->has_made_node = thread->is_worker = false;
        thread->captures = thread->shortcut.launches_left = 0;
        thread->tid = (uint32_t)gettid();
        thread->error_number = &errno;
        thread->owner = __builtin_thread_pointer();
        for (const struct thread_part *part = parts; part < parts + part_count; part++)
            if (part->take)
                part->take(part->context, thread);
        return thread;
    }
    return NULL;
}

/*
 * Of two threads with one cache entry the first keeps it, or they would fight over its cache line.
 */
struct thread *thread_look_up(void)
{
    int saved_errno = errno;
    struct thread *_Atomic *entry = cache_entry_of(__builtin_thread_pointer());
    struct thread *thread = pthread_getspecific(key) ?: take_slot(), *other = *entry;
    const void *owner = other ? other->owner : NULL;

    if (!owner || cache_entry_of(owner) != entry)
        *entry = thread;
    errno = saved_errno;
    return thread;
}

struct thread *thread_at(unsigned index)
{
    return index < MAX_THREADS ? slots[index] : NULL;
}
