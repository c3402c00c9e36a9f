/*
 * One short timeline of a few processes, taken while `serve` goes on collecting from them. It asks
 * each agent for an optional timeline, and gives a copy of their events to a recorder of its own,
 * whose file is in the store. No function waits.
 */
#pragma once

#include "collector/capture/added_request.h"
#include "collector/serve/rotation.h"

/* A process that is to be in the snapshot. */
struct subject {
    struct registry_entry *entry; /* held */
    uint64_t instance;
    struct added_request request;
    struct gputap_losses losses_before;
    unsigned statuses;      /* since the request was made */
    unsigned statuses_away; /* the last of those in a row with no sign of a visit */
    bool is_traced;
    bool is_recorded;   /* the recorder has its first status, and takes its calls */
    char *why_left_out; /* or NULL */
};

enum snapshot_stage {
    SNAPSHOT_ASKING,
    SNAPSHOT_TRACING,
    SNAPSHOT_WINDING_DOWN,
    SNAPSHOT_ENDING, /* the requests are being withdrawn, and symbols looked up */
    SNAPSHOT_OVER,
};

struct snapshot {
    struct session *session;
    struct rotation *rotation;
    VEC(struct subject) subjects;
    size_t traced; /* of those */

    enum snapshot_stage stage;
    uint64_t length_ns, deadline_ns; /* the second is that of the stage */
    uint64_t entries;                /* calls, operations and ranges, while tracing */
    uint64_t from_unix_ns;           /* since when all are recorded */
    struct recorder *recorder;
    size_t labelled; /* of its processes */
    struct stored_file stored;
    char *path; /* once it is over, unless nothing was saved */
};

/* `step_ns` decides its length. */
struct snapshot *snapshot_new(struct session *session, struct rotation *rotation,
                              struct registry_entry *const *entries, size_t count, double step_ns);

void snapshot_take_event(struct snapshot *snapshot, const struct event *event);

/* Call often. Returns true once it is over: each subject is then in the file, or says why not. */
bool snapshot_poll(struct snapshot *snapshot);

/* Ends it at once, with what it has. The session must have been detached. */
void snapshot_stop(struct snapshot *snapshot);

void snapshot_free(struct snapshot *snapshot);

/* Whether an agent whose status has these flags has CUPTI in for a visit. */
static inline bool is_visited(uint32_t flags)
{
    return !(flags & (GPUTAP_BETWEEN_VISITS | GPUTAP_COARSE | GPUTAP_RESIDENT));
}
