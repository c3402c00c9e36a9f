#include "collector/serve/labels.h"

#include "collector/util/escape.h"
#include "collector/util/files.h"

enum {
    MOST_DIGITS = 12,
};

const char *const label_names[LABELS] = {"pid",  "command",   "container", "pod",     "namespace",
                                         "rank", "slurm_job", "simulated", "weighted"};

void labels_offer(struct labels *labels, enum label_id label, const char *value)
{
    if (!*labels->values[label])
        printable_copy(labels->values[label], LABEL_BYTES, value);
}

static void offer_number(struct labels *labels, enum label_id label, const char *value)
{
    size_t digits = strspn(value, "0123456789");

    if (digits <= MOST_DIGITS && !value[digits])
        labels_offer(labels, label, value);
}

void labels_read(struct labels *labels, pid_t pid, const struct environment *environment)
{
    /* Innermost launcher first: under srun, all of torchrun's workers share one SLURM_PROCID. */
    static const char *const ranks[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                        "SLURM_PROCID"};
    char name[64];
    ssize_t length = read_proc(pid, "comm", name, sizeof name);

    *labels = (struct labels){0};
    snprintf(labels->values[LABEL_PID], LABEL_BYTES, "%d", pid);
    name[MAX(length, 1) - 1] = '\0'; /* its newline */
    labels_offer(labels, LABEL_COMMAND, name);
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        offer_number(labels, LABEL_RANK, environment_get(environment, ranks[i]));
    offer_number(labels, LABEL_SLURM_JOB, environment_get(environment, "SLURM_JOB_ID"));
}
