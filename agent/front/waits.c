#include "agent/front/waits.h"

void wait_begin(const struct thread *thread, struct launch_counts *counts)
{
    const struct thread *peer;

    SET_RELAXED(counts->own, RELAXED(thread->history.count));
    for (unsigned i = 0; i < HISTORY_PEERS && (peer = thread_at(i)); i++)
        SET_RELAXED(counts->peers[i], RELAXED(peer->history.count));
}

void wait_end(struct thread *thread, const struct launch_counts *counts, void *stream)
{
    struct history *history = &thread->history;
    struct launch_counts *kept = stream ? &history->before_stream : &history->before_context;

    if (stream)
        SET_RELAXED(history->synchronized_stream, stream);
    SET_RELAXED(kept->own, RELAXED(counts->own));
    for (unsigned i = 0; i < HISTORY_PEERS; i++)
        SET_RELAXED(kept->peers[i], RELAXED(counts->peers[i]));
}
