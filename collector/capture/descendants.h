/*
 * Watches a command's descendants for those that load the CUDA driver and cannot get the agent,
 * because their environment was cleared on the way. One that is over within a poll can be missed.
 */
#pragma once

#include <sys/types.h>

#include "collector/util/vec.h"

struct descendant {
    pid_t pid;
    uint64_t found_ns, looked_ns;
    struct look *look; /* that is under way, or NULL */
    bool is_missed;
};

struct missed_process {
    pid_t pid;
    char name[16];
};

struct descendants {
    pid_t newest; /* the last PID that the kernel had given out at the last poll */
    uint64_t polled_ns;
    VEC(struct descendant) alive;
    VEC(struct missed_process) missed;
};

void descendants_start(struct descendants *descendants, pid_t command);
void descendants_poll(struct descendants *descendants);
void descendants_free(struct descendants *descendants);
