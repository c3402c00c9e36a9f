#include "collector/capture/labels.h"

#include <unistd.h>

#include "collector/util/escape.h"
#include "collector/util/files.h"
#include "common/job_variables.h"
#include "common/values.h"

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

void labels_start(struct labels *labels, pid_t pid)
{
    char name[64];
    ssize_t length = read_proc(pid, "comm", name, sizeof name);

    *labels = (struct labels){0};
    snprintf(labels->values[LABEL_PID], LABEL_BYTES, "%d", pid);
    name[MAX(length, 1) - 1] = '\0'; /* its newline */
    labels_offer(labels, LABEL_COMMAND, name);
}

/* If the value is a whole number, the label becomes that, without blanks or leading zeros. */
static bool set_number(struct labels *labels, enum label_id label, const char *value)
{
    size_t length;
    const char *digits = value_trim(value, &length);

    if (!length || length > MOST_DIGITS || strspn(digits, "0123456789") < length)
        return false;
    memset(labels->values[label], 0, LABEL_BYTES);
    snprintf(labels->values[label], LABEL_BYTES, "%llu", strtoull(digits, NULL, 10));
    return true;
}

void labels_take_job(struct labels *labels, const struct environment *present,
                     const struct environment *at_first)
{
    static const char *const ranks[] = {RANK_VARIABLES};

    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        if (set_number(labels, LABEL_RANK, environment_get(present, ranks[i])) ||
            set_number(labels, LABEL_RANK, environment_get(at_first, ranks[i])))
            break;
    set_number(labels, LABEL_SLURM_JOB, environment_get(at_first, "SLURM_JOB_ID"));
}

const char *node_name(void)
{
    static char name[LABEL_BYTES];
    size_t length;
    const char *given = value_trim(getenv("NODE_NAME") ?: "", &length);

    if (length)
        snprintf(name, sizeof name, "%.*s", (int)length, given);
    else
        gethostname(name, sizeof name - 1);
    return name;
}
