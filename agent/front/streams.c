#include "agent/front/streams.h"

#include "agent/base/captures.h"
#include "agent/base/driver.h"
#include "agent/base/memory.h"
#include "agent/front/contexts.h"
#include "agent/front/state.h"
#include "common/base.h"

#define PATIENCE_NS (2 * NS_PER_S)
#define PROMPT_NS                                                                                  \
    (1 * NS_PER_MS) /* a slower answer has waited for a call that keeps the GPU busy */

static struct {
    pthread_mutex_t lock; /* held while the worker asks, and to change the list */
    bool is_incomplete;   /* a stream cannot be listed */
    size_t count, last_busy;
    struct listed_stream {
        void *context, *stream;
    } at[MOST_STREAMS];

    /* For a thread that could not have the lock: a stream was not noted, or may have ended. */
    atomic_bool has_missed, is_stale;
} streams = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The driver may keep the worker waiting for a call that in turn waits for this thread. */
static bool lock(void)
{
    struct timespec until = to_timespec(clock_ns(CLOCK_REALTIME) + PATIENCE_NS);

    return pthread_mutex_timedlock(&streams.lock, &until) == 0;
}

/* Hold the lock, and the contexts. */
static void drop_if_stale(void)
{
    if (atomic_exchange(&streams.is_stale, false)) {
        streams.count = 0;
        streams.is_incomplete = false;
        streams.has_missed = true;
    }
}

/* A launch does not wait for the worker. The next change of epoch has its stream noted again. */
void streams_note(void *context, void *stream)
{
    size_t i = 0;

    if (pthread_mutex_trylock(&streams.lock)) {
        streams.has_missed = true;
        return;
    }
    drop_if_stale();
    while (i < streams.count &&
           (streams.at[i].stream != stream || streams.at[i].context != context))
        i++;
    /* Another thread cannot name a thread's own default stream. */
    if (stream == DRIVER_PER_THREAD_STREAM || !context || i == MOST_STREAMS)
        streams.is_incomplete = true;
    else if (i == streams.count)
        streams.at[streams.count++] = (struct listed_stream){context, stream};
    pthread_mutex_unlock(&streams.lock);
}

void streams_before_capture(void)
{
    if (lock())
        pthread_mutex_unlock(&streams.lock);
}

void streams_before_destroy(const void *stream)
{
    if (!lock()) {
        streams.is_stale = true;
        return;
    }
    for (size_t i = streams.count; i-- > 0;) {
        if (streams.at[i].stream == stream) {
            streams.at[i] = streams.at[--streams.count];
            captures.epoch++; /* so that a new stream with this handle is noted */
            agent.shortcut_epoch++;
        }
    }
    pthread_mutex_unlock(&streams.lock);
}

void streams_forget_all(void)
{
    streams.is_stale = true;
}

static enum gpu_state ask(const struct listed_stream *listed)
{
    int is_capturing = 0;
    char first_byte;

    if (listed->stream != DRIVER_LEGACY_STREAM && !peek(&first_byte, listed->stream, 1) &&
        peek_works())
        return GPU_IDLE; /* it was destroyed round the front */
    if (driver.CtxSetCurrent(listed->context) ||
        driver.StreamIsCapturing(listed->stream, &is_capturing) || is_capturing)
        return GPU_UNKNOWN;

    int result = driver.StreamQuery(listed->stream);
    return result == DRIVER_OK ? GPU_IDLE : result == DRIVER_NOT_READY ? GPU_BUSY : GPU_UNKNOWN;
}

static enum gpu_state ask_all(void)
{
    enum gpu_state state = GPU_IDLE;
    uint64_t start_ns = now_ns();

    drop_if_stale();
    if (atomic_exchange(&streams.has_missed, false)) {
        captures.epoch++;
        agent.shortcut_epoch++;
        return GPU_UNKNOWN;
    }
    if (!streams.count || streams.is_incomplete || captures.open)
        return GPU_UNKNOWN;
    for (size_t i = 0, first = streams.last_busy; i < streams.count && state == GPU_IDLE; i++) {
        streams.last_busy = (first + i) % streams.count;
        state = ask(&streams.at[streams.last_busy]);
    }
    driver.CtxSetCurrent(NULL);
    return state == GPU_IDLE && now_ns() > start_ns + PROMPT_NS ? GPU_BUSY : state;
}

enum gpu_state streams_poll(void)
{
    enum gpu_state state = GPU_UNKNOWN;

    if (front.mode == FRONT_OFF || front.has_stray || !contexts_hold())
        return state;
    if (!pthread_mutex_trylock(&streams.lock)) {
        state = ask_all();
        pthread_mutex_unlock(&streams.lock);
    }
    contexts_release();
    return state;
}

static void add_state(struct stream_states *states, const struct listed_stream *listed)
{
    enum gpu_state state = ask(listed);
    int device = 0;

    states->at[states->count++] = (struct stream_state){listed->stream, state};
    if (state == GPU_BUSY && !states->busy++ && !driver.CtxGetDevice(&device))
        states->device = (uint32_t)device;
}

/* A capture that is older than the front cannot be harmed through a default stream: see ask. */
void streams_poll_each(struct stream_states *states, bool knows_captures)
{
    states->count = states->busy = 0;
    if (front.mode == FRONT_OFF || front.has_stray || !contexts_hold())
        return;
    if (!pthread_mutex_trylock(&streams.lock)) {
        drop_if_stale();
        for (size_t i = 0; knows_captures && !captures.open && i < streams.count; i++)
            if (streams.at[i].stream != DRIVER_LEGACY_STREAM)
                add_state(states, &streams.at[i]);
        for (size_t i = 0; !captures.open && i < MOST_STREAMS && contexts_at(i); i++)
            add_state(states, &(struct listed_stream){contexts_at(i), DRIVER_LEGACY_STREAM});
        driver.CtxSetCurrent(NULL);
        pthread_mutex_unlock(&streams.lock);
    }
    contexts_release();
}
