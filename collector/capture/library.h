/* The agent's file, and the private copy of it that a recorded command gets. */
#pragma once

#include <stdbool.h>

#include "collector/capture/scratch.h"

/* Whether this path or file name has either of the names that the agent goes by. */
bool has_agent_name(const char *path);

/* Looks beside this program and in its ../lib. Returns NULL, or a path that the caller frees. */
char *library_find(void);

#define NO_LIBRARY_ADVICE "libgputap.so is neither beside gputap nor in its ../lib; run `make`"

/*
 * Probes belong to a file. Attaching to a copy of the agent for every process therefore reaches
 * the command and all of its descendants from their first launch, and wakes no other program.
 */
struct private_copy {
    struct scratch directory;
    char *path;
};

int private_copy_make(struct private_copy *copy); /* reports its own errors */
void private_copy_remove(struct private_copy *copy);
