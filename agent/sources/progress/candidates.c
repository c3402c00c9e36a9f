#include "agent/sources/progress/candidates.h"

#include "agent/base/driver.h"
#include "agent/front/contexts.h"
#include "common/base.h"

enum {
    MOST_BUSY_STREAMS = 32
};

/* Launches of one thread, by their numbers. */
struct window {
    const struct thread *thread;
    uint64_t from, to;
    bool is_bounded;  /* all before it have finished */
    bool has_started; /* its one launch */
};

struct search {
    struct candidates *candidates;
    size_t thread_offset;
    bool has_one_context; /* or else a default stream's handle stands for several */
};

static uintptr_t entry_at(const struct thread *thread, uint64_t number)
{
    return RELAXED(thread->history.sites[number % HISTORY_LAUNCHES]);
}

/* The launches that the history has, whose streams it puts in the working space. */
static struct window read_history(const struct search *search, struct thread *thread)
{
    const struct watched_thread *own = thread_part(thread, search->thread_offset);
    uint64_t count = atomic_load_explicit(&thread->history.count, memory_order_acquire);
    struct window all = {thread, MAX(own->first_launch, count - MIN(count, HISTORY_LAUNCHES)),
                         count, .is_bounded = count - own->first_launch >= HISTORY_LAUNCHES};
    void *stream = NULL;

    for (uint64_t number = all.from; number < all.to; number++) {
        if (entry_at(thread, number) & 1)
            stream = RELAXED(thread->history.streams[number % HISTORY_LAUNCHES]);
        search->candidates->streams[number % HISTORY_LAUNCHES] = stream;
    }
    return all;
}

static uint64_t count_in(const struct launch_counts *counts, const struct thread *waiter,
                         const struct thread *thread)
{
    if (waiter == thread)
        return RELAXED(counts->own);
    return thread->index < HISTORY_PEERS ? RELAXED(counts->peers[thread->index]) : 0;
}

/* How many of the thread's launches some thread's synchronization of the stream came after. */
static uint64_t count_awaited(const struct search *search, const struct thread *thread,
                              const void *stream)
{
    const struct thread *waiter;
    uint64_t count = 0;

    for (unsigned i = 0; (waiter = thread_at(i)); i++) {
        const struct history *history = &waiter->history;

        if (search->has_one_context)
            count = MAX(count, count_in(&history->before_context, waiter, thread));
        if (RELAXED(history->synchronized_stream) == stream &&
            (stream != DRIVER_PER_THREAD_STREAM || waiter == thread))
            count = MAX(count, count_in(&history->before_stream, waiter, thread));
    }
    return count;
}

static struct window narrow(const struct search *search, struct window window, const void *stream)
{
    if (stream <= DRIVER_PER_THREAD_STREAM && !search->has_one_context)
        return window;

    const struct watched_thread *own =
        thread_part((struct thread *)window.thread, search->thread_offset);
    uint64_t awaited = count_awaited(search, window.thread, stream);

    window.is_bounded |= awaited > own->first_launch;
    window.from = MAX(window.from, awaited);
    for (uint64_t number = window.to; number-- > window.from;) {
        enum launch_stage stage = search->candidates->streams[number % HISTORY_LAUNCHES] == stream
                                      ? history_stage(&window.thread->history, number)
                                      : LAUNCH_UNSEEN;

        if (stage == LAUNCH_QUEUED)
            window.to = number;
        else if (stage == LAUNCH_STARTED)
            return (struct window){window.thread, number, number + 1, true, true};
        else if (stage == LAUNCH_FINISHED)
            return (struct window){window.thread, number + 1, window.to, true, false};
    }
    return window;
}

static void add_launch(struct candidates *candidates, const struct site *site, bool has_started)
{
    struct candidate_site *candidate = candidates->at;

    candidates->launches++;
    candidates->untimed_launches += site_usual_ns(site) == 0;
    candidates->usual_ns += site_usual_ns(site);
    while (candidate < candidates->at + candidates->count && candidate->site != site)
        candidate++;
    if (candidate == candidates->at + MOST_CANDIDATES)
        return;
    if (candidate == candidates->at + candidates->count)
        candidates->at[candidates->count++] = (struct candidate_site){.site = site};
    candidate->launches++;
    candidate->has_started |= has_started;
}

static void add_window(struct candidates *candidates, struct window window, const void *stream)
{
    for (uint64_t number = window.from; number < window.to; number++)
        if (candidates->streams[number % HISTORY_LAUNCHES] == stream)
            add_launch(candidates,
                       (const struct site *)(entry_at(window.thread, number) & ~(uintptr_t)1),
                       window.has_started);
}

/* A launch that has started clears all others in its stream, whichever thread made them. */
static void add_stream(const struct search *search, const void *stream)
{
    struct thread *thread;
    bool is_bounded = false;

    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        struct window window = narrow(search, read_history(search, thread), stream);

        if (window.has_started) {
            add_window(search->candidates, window, stream);
            return;
        }
    }
    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        struct window window = narrow(search, read_history(search, thread), stream);

        add_window(search->candidates, window, stream);
        is_bounded |= window.is_bounded;
    }
    search->candidates->has_backlog |= !is_bounded;
}

static bool may_be_busy(const struct stream_states *states, const void *stream)
{
    bool is_listed = false;

    for (const struct stream_state *each = states->at; each < states->at + states->count; each++) {
        if (each->stream == stream && each->state != GPU_IDLE)
            return true;
        is_listed |= each->stream == stream;
    }
    /* One that is not listed has been destroyed, or cannot be asked about. */
    return !is_listed && (!states->busy || stream == DRIVER_PER_THREAD_STREAM);
}

void candidates_find(struct candidates *candidates, size_t thread_offset,
                     const struct stream_states *states)
{
    struct search search = {candidates, thread_offset, !contexts_at(1)};
    const void *busy[MOST_BUSY_STREAMS];
    struct thread *thread;
    size_t count = 0;

    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        struct window all = read_history(&search, thread);

        for (uint64_t number = all.from; number < all.to && count < COUNT_OF(busy); number++) {
            const void *stream = candidates->streams[number % HISTORY_LAUNCHES];
            size_t known = 0;

            while (known < count && busy[known] != stream)
                known++;
            if (known == count && stream && may_be_busy(states, stream))
                busy[count++] = stream;
        }
    }
    candidates->launches = candidates->untimed_launches = 0;
    candidates->usual_ns = 0;
    candidates->count = 0;
    candidates->has_backlog = !count;
    for (size_t i = 0; i < count; i++)
        add_stream(&search, busy[i]);
}
