/* A process's environment variables. */
#pragma once

#include "collector/capture/maps.h"

struct environment {
    char *text; /* NAME=VALUE, each with a NUL after it; the caller frees it */
    size_t size;
    int error;       /* -errno, if they could not be read */
    bool is_present; /* they are those that it has now, and not those of its start */
};

/*
 * Reads those that the program was started with; or, if it has overwritten them as setproctitle
 * does, those that it has now. For a task (util/task.h), since the process can make it wait.
 */
void environment_read(struct environment *environment, pid_t pid, const struct maps *maps);

/* Reads those that it has now, from its memory; also for a task. Returns 0 or -errno. */
int environment_read_present(struct environment *environment, pid_t pid, const struct maps *maps);

const char *environment_get(const struct environment *environment, const char *name); /* or "" */
