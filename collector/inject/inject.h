/* `record --inject`: gives the agent to processes that were started without it (docs/inject.md). */
#pragma once

#include <sys/types.h>

/*
 * Injects into the process and into each of its descendants, if it uses CUDA and has no agent.
 * It says what it did, and why not. Returns 0 if any of them now has an agent, or else -errno.
 */
int inject_family(pid_t ancestor);
