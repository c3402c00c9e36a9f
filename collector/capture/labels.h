/* A process's labels. The process itself chooses most values, so they are cut and escaped. */
#pragma once

#include "collector/capture/environment.h"

enum label_id {
    LABEL_PID,
    LABEL_COMMAND,
    LABEL_CONTAINER,
    LABEL_POD,
    LABEL_NAMESPACE,
    LABEL_RANK,
    LABEL_SLURM_JOB,
    LABEL_SIMULATED, /* "true" */
    LABEL_WEIGHTED,  /* "false"; known only once the agent has spoken */
    LABELS,
    LABEL_BYTES = 256,
};

extern const char *const label_names[LABELS];

/* A label that is not known is empty. Unused bytes are zero, so that two can be compared whole. */
struct labels {
    char values[LABELS][LABEL_BYTES];
};

/* Gives a label its value, unless it has one. */
void labels_offer(struct labels *labels, enum label_id label, const char *value);

/* Starts the labels afresh, with the PID and the command. It never waits for the process. */
void labels_start(struct labels *labels, pid_t pid);

/* Sets the rank and the Slurm job. A variable that is not a number in `present` is as at first. */
void labels_take_job(struct labels *labels, const struct environment *present,
                     const struct environment *at_first);

/* NODE_NAME, which a DaemonSet sets, or else the host's name. For the collecting thread. */
const char *node_name(void);
