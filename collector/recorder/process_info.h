/* What the recorder learns about a process from /proc. */
#pragma once

#include "collector/capture/decode.h"
#include "collector/capture/labels.h"
#include "collector/recorder/dictionary.h"

/* Call it at a process's first event, since it may be gone by the time that its stacks come. */
void process_info_read(struct dictionary *dictionary, struct process *process);

/*
 * The process's mappings and root are read in the background. This takes them in if they are ready.
 * With `waits` it gives them a last moment; that must be done before a process is freed.
 */
void process_info_take_maps(struct dictionary *dictionary, struct process *process, bool waits);

/* Call it with each status. It records a new name, such as setproctitle gives. */
void process_info_follow_name(struct dictionary *dictionary, struct process *process,
                              const struct event *status, uint64_t now);

/*
 * Adds to `labels` those that the process's flags give, and writes them all with the host. A later
 * call writes only the rank, if that has changed.
 */
void process_info_write_labels(struct dictionary *dictionary, struct process *process,
                               struct labels *labels);
