/*
 * Watches every process's steps. When they have become much slower (slowdown.h), it saves a
 * timeline of the process and of its job's other ranks (snapshot.h), and logs the top finding. One
 * slowdown is dealt with at a time, and others wait for their turn. No function waits.
 */
#pragma once

#include "collector/serve/snapshot.h"
#include "collector/serve/top_finding.h"

enum {
    MOST_SUBJECTS = 16 /* of one snapshot */
};

struct look_back {
    struct slowdown_rule rule; /* its factor is 0 if looking back is off */
    struct session *session;
    struct rotation *rotation;

    /* Of the slowdown that is being dealt with. */
    struct snapshot *snapshot;     /* or NULL */
    char *headings[MOST_SUBJECTS]; /* for each subject: whose steps have slowed, and how much */
    size_t ranks;                  /* that have slowed together, in the snapshot or not */
    struct top_finding finding;    /* all zero until the timeline is saved */
};

int look_back_init(struct look_back *look_back, const struct serve_options *options); /* reports */

/* Returns the session's listener, which also gives everything to the rotation. */
struct listener look_back_start(struct look_back *look_back, struct session *session,
                                struct rotation *rotation);

/* Call often, and more often while it is busy. */
void look_back_poll(struct look_back *look_back);

static inline bool look_back_is_busy(const struct look_back *look_back)
{
    return look_back->snapshot;
}

/* Call after session_detach. Keeps what there is of a timeline that is under way. */
void look_back_finish(struct look_back *look_back);
