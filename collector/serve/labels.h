/* A process's labels. The process itself chooses most values, so they are cut and escaped. */
#pragma once

#include "collector/serve/environment.h"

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

/* Starts the labels afresh, with all but those that container_describe adds. */
void labels_read(struct labels *labels, pid_t pid, const struct environment *environment);
