/* The recorder's state for one agent instance: one life of one profiled process. */
#pragma once

#include <gputap/events.h>
#include <gputap/messages.h>
#include <sys/queue.h>

#include "collector/capture/maps.h"
#include "collector/recorder/amounts.h"
#include "collector/recorder/backlog.h"
#include "collector/recorder/step_run.h"
#include "collector/recording/writer.h"
#include "collector/util/table.h"

struct site_count {
    uint32_t site;
    uint64_t launches;
};

struct seen_gpu {
    uint32_t device, uuid; /* the second is a string id */
};

struct timeline_state {
    uint32_t last_call, last_operation; /* the highest correlation ids */
    bool has_calls, awaits_last_call;
    uint64_t heard_ns; /* when the last operation came */
};

struct step_state {
    struct anchor_fields anchor;
    struct step_run run;      /* of that anchor */
    uint64_t steps, steps_ns; /* of any anchor, with no time counted twice */
    uint64_t counted_until_ns;
};

struct process {
    uint32_t id; /* in the recording */
    uint32_t pid, flags, cupti_version;
    uint32_t name, off_reason, pc_problem; /* string ids */
    unsigned lives;                        /* that this PID has had */
    uint64_t instance;
    size_t charged_bytes; /* the collector's memory that it has caused */

    uint64_t note_id;           /* the agent's, from its last status */
    uint32_t note, coarse_note; /* string ids: that note, and the last one under GPUTAP_COARSE */
    uint64_t leaked_bytes, leak_limit_bytes;

    struct backlog backlog;
    uint32_t rank;      /* the string id of that label, or 0 */
    bool awaits_labels; /* and until they are written, its PID's events go to the backlog */
    bool has_labels, has_launched;

    bool has_status;         /* nothing counts before the first, which is the baseline */
    unsigned early_statuses; /* that were not taken as the baseline, since names were missing */
    bool is_cut_off; /* the recording's time is up: only kernels of earlier launches count */
    bool has_moved;  /* to the next recording, which is the one that sees its end */
    bool is_closed;
    uint64_t status_ns;      /* since the recording started */
    int64_t clock_offset_ns; /* its CLOCK_MONOTONIC may be another time namespace's */
    uint64_t heard_ns;
    uint64_t counters[GPUTAP_COUNTERS];
    uint64_t kernels_since_status; /* which those counters lack */
    VEC(struct site_count) counts; /* of the tick in progress */
    struct table names;            /* the agent's name id to a string id */

    int pidfd;                     /* or -1 */
    struct ledger_search *ledger;  /* or NULL */
    uint64_t devices_written;      /* a bit each */
    uint64_t devices_with_context; /* likewise */
    VEC(struct seen_gpu) gpus;

    int root;
    struct maps maps;
    struct maps_task *maps_task; /* until those two have been read */
    uint64_t maps_read_ns, name_due_ns;
    struct table stacks; /* a hash of a launch's frames to a stack id */
    struct table places; /* the agent's hash of a place to a stack id */

    TAILQ_HEAD(pending_list, pending) pendings; /* oldest first */
    size_t pending_bytes;
    uint64_t events_lost, gaps; /* `gaps` rises whenever kernels may have gone missing */
    struct gputap_losses ring_losses;
    uint64_t launches_without_kernels;
    bool had_launches; /* before the first status, for another collector */
    uint64_t launches;
    uint32_t first_launch; /* the lowest correlation id among the first few */
    struct timeline_state timeline;
    struct step_state steps;
    struct writer paused_threads; /* for the record of the pause that follows them */

    uint64_t amounts[AMOUNTS], amounts_written[AMOUNTS];
    bool amounts_introduced;
};

/* The string id of one of the agent's names, or 0. */
static inline uint32_t process_name(const struct process *process, uint64_t id)
{
    uint32_t known = table_find(&process->names, &id, sizeof id);
    return known == NO_ID ? 0 : *(const uint32_t *)table_value(&process->names, known);
}
