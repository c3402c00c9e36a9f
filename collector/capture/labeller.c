#include "collector/capture/labeller.h"

#include <stdatomic.h>

#include "bpf/settings.h"
#include "collector/capture/container.h"
#include "collector/capture/description.h"
#include "collector/capture/ledger_file.h"
#include "collector/util/fail.h"
#include "collector/util/task.h"

#define PATIENCE_NS (3 * NS_PER_S)

enum {
    MOST_REMEMBERED = 4096
};

struct label_search {
    struct task task;
    pid_t pid;

    /* `begun` is final once `has_begun` is set, and can be read while the task still runs. */
    atomic_bool has_begun;
    struct labels begun, finished;
    bool is_present; /* `finished` has the rank of the process's present variables */
};

struct labelled {
    uint32_t pid;
    uint64_t instance, searched_ns;
    struct label_search *search; /* until it is settled */
    struct labels labels;
    bool is_present; /* as in the search */
    bool is_final;   /* no further search will start */
};

static void find_labels(struct task *task)
{
    struct label_search *search = (struct label_search *)task;
    struct environment environment;
    struct maps maps = {0};

    maps_read_in_task(&maps, search->pid);
    environment_read(&environment, search->pid, &maps);
    description_begin(&search->begun, search->pid, &maps, &environment, NULL);
    search->finished = search->begun;
    search->has_begun = true;
    search->is_present = description_finish(&search->finished, search->pid, &maps, &environment);
    free(environment.text);
    maps_free(&maps);
}

static void start_search(struct labelled *process)
{
    struct label_search *search = process->search = allocate(1, sizeof *search);

    search->task.work = find_labels;
    search->pid = (pid_t)process->pid;
    process->searched_ns = now_ns();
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
    *process = (struct labelled){pid, instance, .is_final = pid & FOREIGN_PID};
    if (!process->is_final) {
        labels_start(&process->labels, (pid_t)pid);
        start_search(process);
    }
    vec_push(&labeller->processes, process);
    return true;
}

bool labeller_look_again(struct labeller *labeller, uint32_t pid)
{
    struct labelled *process = find(labeller, pid);

    if (!process || process->is_final)
        return false;
    process->is_final = true;
    start_search(process);
    return true;
}

bool labeller_is_busy(const struct labeller *labeller, uint32_t pid)
{
    const struct labelled *process = find(labeller, pid);

    return process && process->search && !task_is_done(&process->search->task) &&
           now_ns() < process->searched_ns + PATIENCE_NS;
}

static void take_known(struct labels *labels, const struct labels *found)
{
    for (enum label_id label = 0; label < LABELS; label++)
        if (*found->values[label])
            memcpy(labels->values[label], found->values[label], LABEL_BYTES);
}

/* A search that could not read the present variables does not overrule one that could. */
static void end_search(struct labelled *process)
{
    struct label_search *search = process->search;

    if (!task_is_done(&search->task)) {
        say("warning: PID %u may lack some labels, since it did not answer in time", process->pid);
        process->is_final = true;
        if (search->has_begun && !process->is_present)
            take_known(&process->labels, &search->begun);
    } else if (search->is_present || !process->is_present) {
        take_known(&process->labels, &search->finished);
        process->is_present = search->is_present;
    }
    task_drop(&search->task);
    process->search = NULL;
}

static void take_ledger(struct labels *labels, int file)
{
    struct environment environment;

    ledger_file_read_variables(file, &environment);
    labels_take_job(labels, &environment, &environment);
    container_take_variables(labels, &environment);
    free(environment.text);
}

void labeller_settle(struct labeller *labeller, uint32_t pid, struct labels *labels)
{
    struct labelled *process = find(labeller, pid);

    *labels = (struct labels){0};
    if (!process)
        return;
    if (process->search)
        end_search(process);

    int ledger = process->is_present ? -1 : ledgers_file(labeller->ledgers, process->instance);
    if (ledger >= 0)
        take_ledger(&process->labels, ledger);
    *labels = process->labels;
}

void labeller_free(struct labeller *labeller)
{
    vec_each (process, &labeller->processes)
        free_process(*process);
    vec_free(&labeller->processes);
}
