/*
 * A temporary directory that goes away even if the collector is killed. A small process stands by
 * to remove it; and if that is killed too, the user's next collector does.
 */
#pragma once

#include <sys/types.h>

struct scratch {
    char *path; /* or NULL */
    int directory, to_janitor;
    pid_t janitor;
};

/* Any user may load a library from it. Returns 0 or -errno. */
int scratch_make(struct scratch *scratch);

/* If we are killed, it stays until this process ends, so that nobody else can take its name. */
void scratch_keep_for(const struct scratch *scratch, pid_t pid);

/* Also accepts one that is all zero. */
void scratch_remove(struct scratch *scratch);
