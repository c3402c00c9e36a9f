/*
 * The profile of one span of time, read from the consecutive segments that cover it. A process that
 * runs through several of them stays one process. Times count from the start of the span.
 */
#pragma once

#include "collector/profile/profile.h"

/* It points into itself, and so must not be copied. */
struct excerpt {
    uint64_t from_unix_ns, to_unix_ns; /* the first moves up to the start of the first segment */
    struct filter filter;
    struct profile profile;
    size_t segments;
    bool is_damaged;
};

enum process_state {
    STATE_RUNNING,
    STATE_ENDED,
    STATE_SILENT, /* it is stopped or not yet collected, or the collector was stopped */
};

/* With `is_latest`, the span ends now, so that nothing has to be cut off its end. */
void excerpt_init(struct excerpt *excerpt, uint64_t from_unix_ns, uint64_t to_unix_ns,
                  bool is_latest);
void excerpt_free(struct excerpt *excerpt);

/* A chunk_sink, whose context is the excerpt. Give it whole segments, oldest first. */
int excerpt_feed(void *context, const uint8_t *chunk, size_t size);

/* After the last chunk. The profile then keeps only the processes that were there in the span. */
void excerpt_finish(struct excerpt *excerpt);

/* As of the end of the span, for a process of a finished excerpt. */
enum process_state excerpt_state_of(const struct excerpt *excerpt,
                                    const struct profiled_process *process);
