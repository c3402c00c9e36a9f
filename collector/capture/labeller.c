#include "collector/capture/labeller.h"

#include <stdatomic.h>
#include <unistd.h>

#include "bpf/settings.h"
#include "collector/capture/container.h"
#include "collector/capture/description.h"
#include "collector/util/fail.h"
#include "collector/util/task.h"

#define PATIENCE_NS (3 * NS_PER_S)

enum {
    MOST_REMEMBERED = 4096
};

struct label_search {
    struct task task;
    pid_t pid;
    bool inherits; /* the collector's variables, which can then stand in for its own */

    /* `begun` is final once `has_begun` is set, and can be read while the task still runs. */
    atomic_bool has_begun;
    struct labels begun, finished;
};

struct labelled {
    uint32_t pid;
    uint64_t instance, met_ns;
    struct label_search *search; /* until it is settled */
    struct labels labels;
};

static void take_collectors_labels(struct labels *labels)
{
    struct environment own;

    environment_copy_own(&own);
    labels_take_job(labels, &own, &own);
    container_describe(labels, getpid(), &own, NULL);
    free(own.text);
}

static void find_labels(struct task *task)
{
    struct label_search *search = (struct label_search *)task;
    struct environment environment;
    struct maps maps = {0};

    maps_read_in_task(&maps, search->pid);
    environment_read(&environment, search->pid, &maps);
    description_begin(&search->begun, search->pid, &maps, &environment, NULL);
    if (environment.error && search->inherits)
        take_collectors_labels(&search->begun);
    search->finished = search->begun;
    search->has_begun = true;
    description_finish(&search->finished, search->pid, &maps, &environment);
    free(environment.text);
    maps_free(&maps);
}

/* As `env RANK=1 python` does, whose rank is then not the collector's. */
static bool sets_rank(char *const *command)
{
    for (; *command; command++)
        if (strstr(*command, "RANK="))
            return true;
    return false;
}

static void start_search(const struct labeller *labeller, struct labelled *process)
{
    struct label_search *search = process->search = allocate(1, sizeof *search);

    search->task.work = find_labels;
    search->pid = (pid_t)process->pid;
    search->inherits = search->pid == labeller->child && !sets_rank(labeller->command);
    labels_start(&process->labels, search->pid);
    task_start(&search->task);
}

static struct labelled *find(const struct labeller *labeller, uint32_t pid)
{
    for (size_t i = labeller->processes.count; i-- > 0;)
        if (labeller->processes.at[i]->pid == pid)
            return labeller->processes.at[i];
    return NULL;
}

static void free_process(struct labelled *process)
{
    task_drop((struct task *)process->search);
    free(process);
}

static void forget_oldest(struct labeller *labeller)
{
    struct labelled **oldest = labeller->processes.at;

    free_process(*oldest);
    memmove(oldest, oldest + 1, --labeller->processes.count * sizeof(struct labelled *));
}

bool labeller_meet(struct labeller *labeller, uint32_t pid, uint64_t instance)
{
    struct labelled *process = find(labeller, pid);

    if (process && (!instance || process->instance == instance))
        return false;
    if (labeller->processes.count == MOST_REMEMBERED)
        forget_oldest(labeller);
    process = allocate(1, sizeof *process);
    *process = (struct labelled){pid, instance, .met_ns = now_ns()};
    if (!(pid & FOREIGN_PID))
        start_search(labeller, process);
    vec_push(&labeller->processes, process);
    return true;
}

bool labeller_is_busy(const struct labeller *labeller, uint32_t pid)
{
    const struct labelled *process = find(labeller, pid);

    return process && process->search && !task_is_done(&process->search->task) &&
           now_ns() < process->met_ns + PATIENCE_NS;
}

static void end_search(struct labelled *process)
{
    struct label_search *search = process->search;
    bool is_done = task_is_done(&search->task);
    const struct labels *found = is_done ? &search->finished : &search->begun;

    if (!is_done)
        say("warning: PID %u may lack some labels, since it did not answer in time", process->pid);
    for (enum label_id label = 0; label < LABELS && search->has_begun; label++)
        if (*found->values[label])
            memcpy(process->labels.values[label], found->values[label], LABEL_BYTES);
    task_drop(&search->task);
    process->search = NULL;
}

void labeller_settle(struct labeller *labeller, uint32_t pid, struct labels *labels)
{
    struct labelled *process = find(labeller, pid);

    if (process && process->search)
        end_search(process);
    *labels = process ? process->labels : (struct labels){0};
}

void labeller_free(struct labeller *labeller)
{
    vec_each (process, &labeller->processes)
        free_process(*process);
    vec_free(&labeller->processes);
}
