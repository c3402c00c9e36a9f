/*
 * Runs the session of `gputap record`, and gives its events to a recorder from the right moment on.
 */
#pragma once

#include "collector/capture/session.h"
#include "collector/commands/moment.h"
#include "collector/hardware/counters.h"
#include "collector/recording/file.h"

/*
 * A command's first timeline is kept until a better one begins, so for a while there may be none.
 */
struct recording {
    struct session session;
    struct recording_file file;
    struct moment moment;
    struct counters counters;
    struct recorder *recorder; /* or NULL */
    bool begins_at_once, is_from_start, wants_counters;
    bool has_begun, has_steps;
    uint64_t winding_down_ns; /* since when the first timeline is ending, or 0 */
    double seconds;           /* to record from the moment on, or 0 */
    int error;
};

/* Open the session and the file first. Closes or abandons the file, and reports its own errors. */
int record_loop(struct recording *recording, bool with_progress);
