/*
 * Gives a process its labels, in two stages, for every command that collects. Both are for a task
 * (util/task.h), since the process can make them wait.
 */
#pragma once

#include "collector/capture/labels.h"

/* Starts the labels afresh, from /proc alone. For `kubelet_logs`, see container.h. */
void description_begin(struct labels *labels, pid_t pid, const struct maps *maps,
                       const struct environment *environment, const char *kubelet_logs);

/*
 * Adds what only a helper process can find, which takes as long as the job's mounts do. Returns
 * whether the rank comes from the process's present variables, and not only from its first.
 */
bool description_finish(struct labels *labels, pid_t pid, const struct maps *maps,
                        const struct environment *environment);
