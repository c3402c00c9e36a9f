/* What a profile keeps of a process's pauses (see <gputap/pauses.h>): the longest, and the last. */
#pragma once

#include <gputap/pauses.h>

#include "collector/profile/spans.h"

/* A site that the GPU may be at. `name` and `collective` are string ids, and may be 0. */
struct candidate_site {
    uint32_t name, graph_id, collective, stack, launches;
    double usual_ns;
    bool has_started;
};

struct paused_thread {
    uint32_t tid, flags, name, stack;
};

struct pause {
    uint32_t process, device, flags, launches;
    struct span span; /* as far as it is known; it may begin before the recording */
    VEC(struct candidate_site) candidates;
    VEC(struct paused_thread) threads;
};

/* In the order of time. */
struct pauses {
    VEC_FIELDS(struct pause);
};

static inline bool has_ended(const struct pause *pause)
{
    return pause->flags & GPUTAP_PAUSE_HAS_ENDED;
}

static inline bool is_stuck(const struct pause *pause)
{
    return pause->flags & GPUTAP_PAUSE_IS_STUCK;
}

/* The last, if the GPU is stuck in it still; or NULL. */
static inline const struct pause *present_hang(const struct pauses *pauses)
{
    const struct pause *last = pauses->count ? &pauses->at[pauses->count - 1] : NULL;

    return last && is_stuck(last) && !has_ended(last) ? last : NULL;
}

static inline void pause_free(struct pause *pause)
{
    vec_free(&pause->candidates);
    vec_free(&pause->threads);
}

static inline void pauses_free(struct pauses *pauses)
{
    vec_each (pause, pauses)
        pause_free(pause);
    vec_free(pauses);
}
