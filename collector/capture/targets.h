/* Finds running processes that have the agent, and keeps attached to them as they come and go. */
#pragma once

#include "collector/capture/maps.h"
#include "collector/capture/tap.h"
#include "collector/util/table.h"

struct target {
    pid_t pid;
    uint64_t start_time; /* tells it from a later process with its PID */
    struct attachment attachment;
    bool seen;
};

/* Asked once about each process that has the agent. One that is refused stays dormant. */
struct target_filter {
    bool (*accepts)(void *context, pid_t pid); /* NULL accepts all */
    void *context;
};

/* `ancestor` is a PID, for that process and its descendants, or EVERY_PROCESS. */
struct targets {
    pid_t ancestor;
    struct target_filter filter;
    VEC(struct target) list;
    size_t attached;
    bool ancestor_is_alive;
    int error; /* of the last attachment that failed */
};

void targets_scan(struct targets *targets, struct tap *tap);
void targets_free(struct targets *targets);

/* Whether this mapping is a copy of the agent. */
bool is_agent(const struct mapping *mapping);

/* Says why a process cannot be profiled, and what to do; or returns NULL. The caller frees it. */
char *explain_missing_agent(pid_t pid);
