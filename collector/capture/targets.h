/* Finds running processes that have the agent, and keeps attached to them as they come and go. */
#pragma once

#include "collector/capture/maps.h"
#include "collector/capture/usdt.h"
#include "collector/util/table.h"

struct target {
    pid_t pid;
    uint64_t start_time; /* tells it from a later process with its PID */
    uint64_t image;      /* changes with exec */
    struct attachment attachment;
    bool is_refused, is_gone;
    struct {
        uint64_t instance; /* the last one that mailbox_deliver tried */
        bool is_tried, has_warned;
    } mailbox;
};

enum target_choice {
    TARGET_ACCEPT,
    TARGET_REFUSE,  /* it stays dormant, unless it execs */
    TARGET_NOT_YET, /* ask again when its mappings have changed */
};

/* Asked about each program that has the agent. All zero accepts every one. */
struct target_filter {
    enum target_choice (*judge)(void *context, pid_t pid, const struct maps *maps);
    void (*forget)(void *context, pid_t pid); /* an accepted program has exited or execed */
    void *context;
};

/* `ancestor` is a PID, for that process and its descendants, or EVERY_PROCESS. */
struct targets {
    pid_t ancestor;
    struct target_filter filter;
    VEC(struct target) list;
    struct table family; /* every process, as it was at the last scan */
    VEC(pid_t) exited;   /* former targets, whose last losses the session reads between scans */
    VEC(struct attachment) to_detach; /* of former targets */
    uint64_t next_removal_ns;
    unsigned scans;
    size_t attached, refused, failed;
    bool ancestor_is_alive;
    int error; /* of the last attachment that failed */
};

void targets_scan(struct targets *targets, struct usdt_reader *usdt);
struct target *targets_find(const struct targets *targets, pid_t pid); /* or NULL */
void targets_free(struct targets *targets);

/* Whether this mapping, or any of these, is a copy of the agent. */
bool is_agent(const struct mapping *mapping);
bool has_agent(const struct maps *maps);

/* Says why a process cannot be profiled, and what to do; or returns NULL. The caller frees it. */
char *explain_missing_agent(pid_t pid);
