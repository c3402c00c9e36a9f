/*
 * The helper that injects into one process. It has a session of its own and takes no signal, so it
 * finishes what it has begun even if the collector is killed.
 */
#pragma once

#include <sys/types.h>

#include "collector/inject/outcome.h"

/* Whether Ctrl-C or SIGTERM has come. */
bool is_interrupted(void);

/* Starts the helper, and waits for it unless interrupted. */
struct outcome injector_run(pid_t pid);
