/*
 * Finds running processes that have the agent, and keeps attached to them as they come and go.
 * The collecting thread only decides. All that can wait for a process is done by tasks and by the
 * attacher, so a process that does not answer delays only itself.
 */
#pragma once

#include "collector/capture/examination.h"
#include "collector/capture/survey.h"

enum {
    TARGETS_POLL_MS = 5
};

enum target_state {
    TARGET_QUEUED,
    TARGET_DESCRIBING, /* a task gathers what the filter needs */
    TARGET_INSPECTING, /* a task has the agent's probes looked up */
    TARGET_ATTACHING,
    TARGET_ATTACHED,
    TARGET_REFUSED,
    TARGET_FAILED,
    TARGET_GONE,
};

struct target {
    struct identity identity;
    enum target_state state;
    uint64_t since_ns; /* in this state */
    struct maps maps;
    struct examination *examination; /* the running task, or NULL */
    struct attach_order *order;      /* while it is attaching */
    struct attachment attachment;
    unsigned renamings;
    bool is_accepted, was_accepted; /* now, and ever */
    bool is_overdue;
    bool is_stale; /* the filter is to be asked again */
    struct {
        uint64_t instance; /* the last one that mailbox_deliver tried */
        bool is_tried, has_warned;
    } mailbox;
};

enum target_choice {
    TARGET_ACCEPT,
    TARGET_REFUSE,  /* it stays dormant, unless it execs or takes another name */
    TARGET_NOT_YET, /* ask again when its mappings have changed */
};

/*
 * Asked about each program that has the agent, and again when it takes another name. All zero
 * accepts every one.
 */
struct target_filter {
    struct describer describer;
    enum target_choice (*judge)(void *context, pid_t pid, const void *description,
                                bool was_accepted);
    void (*forget)(void *context, pid_t pid); /* an accepted program is no longer followed */
    void *context;
};

/* A survey that a process has blocked. Others leave that process alone until this one ends. */
struct blocked_survey {
    struct survey *survey;
    pid_t pid;
};

struct targets {
    pid_t ancestor;
    struct target_filter filter;
    struct attacher attacher;
    VEC(struct target) list;
    struct survey *survey; /* or NULL */
    VEC(struct blocked_survey) blocked;
    struct table processes; /* every one, as it was at the last scan */
    VEC(pid_t) exited;      /* former targets, whose last losses the session reads between scans */
    bool has_read_losses;   /* just before the present scan */
    unsigned scans, extra_scans;
    uint64_t extra_scan_ns;
    struct census census; /* on the machine, at the last scan */
    uint64_t turnover_ns; /* when new processes last brought extra scans, though the count stayed */
    size_t attached;      /* and those that are about to be */
    size_t refused, failed;
    bool ancestor_is_alive;
    int error;        /* of the last attachment that failed */
    int survey_error; /* of the last scan */
};

/*
 * Set `filter` first. `ancestor` is a PID, for that process and its descendants, or EVERY_PROCESS.
 * Returns once those that answer are attached to. It reports its errors, and returns 0 or -errno.
 */
int targets_open(struct targets *targets, struct usdt_reader *usdt, pid_t ancestor);

/* Begins a scan, unless one is under way. Read the losses first: it drops those of the exited. */
void targets_scan(struct targets *targets);

/* Call often. It never waits. Returns true if it should be called within TARGETS_POLL_MS. */
bool targets_poll(struct targets *targets);

/* Has the filter asked about an attached process again, as soon as that can be done. */
void targets_ask_again(struct targets *targets, pid_t pid);

struct target *targets_find(const struct targets *targets, pid_t pid); /* or NULL */

/* Also accepts one that is all zero. */
void targets_free(struct targets *targets);

/* Says why a process cannot be profiled, and what to do; or returns NULL. The caller frees it. */
char *explain_missing_agent(pid_t pid);
