#include "agent/base/captures.h"

#include "common/driver_abi.h"

enum {
    MOST_CAPTURES = MAX_THREADS
};

struct captures captures;

/* The first holds a stream that was found capturing, which need not be the one that began. */
static const void *_Atomic streams[1 + MOST_CAPTURES];
static atomic_uint used = 1;

/* The legacy stream cannot capture, so NULL stands for the thread's own default stream. */
static const void *key_of(const struct thread *thread, const void *stream)
{
    return !stream || stream == DRIVER_PER_THREAD_STREAM ? thread : stream;
}

static bool put(unsigned index, const void *key)
{
    const void *none = NULL;

    captures.open++;
    if (!atomic_compare_exchange_strong(&streams[index], &none, key)) {
        captures.open--;
        return false;
    }
    captures.epoch++;
    agent.shortcut_epoch++;
    return true;
}

static bool take(unsigned index, const void *key)
{
    if (!key || RELAXED(streams[index]) != key ||
        !atomic_compare_exchange_strong(&streams[index], &key, NULL))
        return false;
    captures.open--;
    return true;
}

static bool take_any(const void *key)
{
    for (unsigned index = 0; index < used; index++)
        if (take(index, key))
            return true;
    return false;
}

void captures_add(const struct thread *thread, const void *stream)
{
    for (unsigned index = 1; index <= MOST_CAPTURES; index++) {
        atomic_compare_exchange_strong(&used, &(unsigned){index}, index + 1);
        if (!RELAXED(streams[index]) && put(index, key_of(thread, stream)))
            return;
    }
}

void captures_remove(const struct thread *thread, const void *stream)
{
    take_any(key_of(thread, stream));
}

void captures_after_begin(struct thread *thread, const void *stream, int result)
{
    if (result)
        captures_remove(thread, stream);
    else
        thread->captures++;
}

void captures_after_end(struct thread *thread, const void *stream, int result)
{
    bool has_ended = result == DRIVER_OK || result == DRIVER_CAPTURE_INVALIDATED ||
                     result == DRIVER_CAPTURE_UNJOINED;

    thread->captures -= has_ended && thread->captures;
    if (has_ended && !take_any(key_of(thread, stream)))
        take(0, streams[0]);
}

static bool is_listed(const void *key)
{
    for (unsigned index = 0; index < used; index++)
        if (streams[index] == key)
            return true;
    return false;
}

void captures_observe(const struct thread *thread, const void *stream, bool is_capturing)
{
    const void *key = key_of(thread, stream);

    if (is_capturing && !captures.open && !is_listed(key))
        put(0, key);
    else if (!is_capturing && captures.open && stream)
        take_any(key);
}

void captures_forget_all(void)
{
    for (unsigned index = 0; index < used; index++)
        take(index, streams[index]);
    captures.epoch++;
}
