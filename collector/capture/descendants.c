#include "collector/capture/descendants.h"

#include <stdio.h>

#include "collector/capture/targets.h"
#include "collector/util/files.h"
#include "collector/util/task.h"
#include "common/base.h"

#define POLL_NS (20 * NS_PER_MS)
#define YOUNG_NS (1 * NS_PER_S) /* for this long, a process is looked at in every poll */
#define SLOW_POLL_NS (500 * NS_PER_MS)

enum {
    MOST_NEW_PIDS = 512, /* in one poll */
    MOST_DESCENDANTS = 4096,
    ENVIRONMENT_BYTES = 256 << 10,
};

/* One look at a process. It is a task, since the process can make its variables and maps wait. */
struct look {
    struct task task;
    struct missed_process process;
    bool was_missed, is_missed, is_gone;
};

/* Or 0. This is far cheaper than a listing of /proc. */
static pid_t newest_pid(void)
{
    FILE *file = fopen("/proc/loadavg", "re");
    char text[128];
    const char *last = file && fgets(text, sizeof text, file) ? strrchr(text, ' ') : NULL;

    if (file)
        fclose(file);
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

static pid_t status_field(const char *status, const char *name)
{
    const char *at = strstr(status, name);

    return at ? (pid_t)strtol(at + strlen(name), NULL, 10) : 0;
}

/* Threads take PIDs too. */
static bool is_new_descendant(const struct descendants *descendants, pid_t pid)
{
    char status[512];

    if (read_proc(pid, "status", status, sizeof status) <= 0 ||
        status_field(status, "\nTgid:") != pid)
        return false;
    vec_each (known, &descendants->alive)
        if (known->pid == status_field(status, "\nPPid:"))
            return true;
    return false;
}

static void find_new(struct descendants *descendants, uint64_t now)
{
    pid_t newest = newest_pid();
    pid_t first = newest < descendants->newest ? 1 : descendants->newest + 1; /* PIDs wrap */

    for (pid_t pid = MAX(first, newest - MOST_NEW_PIDS); pid <= newest; pid++)
        if (descendants->alive.count < MOST_DESCENDANTS && is_new_descendant(descendants, pid))
            vec_push(&descendants->alive, (struct descendant){pid, .found_ns = now});
    descendants->newest = newest;
}

static bool is_missed(pid_t pid, const char *environment, size_t size)
{
    static const char variable[] = "CUDA_INJECTION64_PATH=";
    struct maps maps = {0};

    if (memmem(environment, size, variable, strlen(variable)))
        return false;

    bool lacks_agent =
        !maps_read_in_task(&maps, pid) && maps_find_file(&maps, "libcuda.so") && !has_agent(&maps);
    maps_free(&maps);
    return lacks_agent;
}

static void look_at_process(struct task *task)
{
    struct look *look = (struct look *)task;
    struct missed_process *process = &look->process;
    char *environment = reallocate(NULL, ENVIRONMENT_BYTES, 1);
    ssize_t size = read_proc(process->pid, "environ", environment, ENVIRONMENT_BYTES);

    look->is_gone = size == -ENOENT;
    look->is_missed =
        size >= 0 && !look->was_missed && is_missed(process->pid, environment, (size_t)size);
    if (look->is_missed && read_proc(process->pid, "comm", process->name, sizeof process->name) > 0)
        process->name[strcspn(process->name, "\n")] = '\0';
    free(environment);
}

static void look_if_due(struct descendant *process, uint64_t now)
{
    if (process->look ||
        (now >= process->found_ns + YOUNG_NS && now <= process->looked_ns + SLOW_POLL_NS))
        return;
    process->looked_ns = now;
    process->look = allocate(1, sizeof *process->look);
    *process->look = (struct look){
        {.work = look_at_process}, {process->pid, ""}, .was_missed = process->is_missed};
    task_start(&process->look->task);
}

/* Returns whether the process may still be there. */
static bool take_look(struct descendants *descendants, struct descendant *process)
{
    struct look *look = process->look;

    if (!look || !task_is_done(&look->task))
        return true;

    bool is_there = !look->is_gone;
    process->is_missed |= look->is_missed;
    if (look->is_missed && descendants->missed.count < MOST_DESCENDANTS)
        vec_push(&descendants->missed, look->process);
    task_drop(&look->task);
    process->look = NULL;
    return is_there;
}

void descendants_start(struct descendants *descendants, pid_t command)
{
    descendants->newest = command;
    vec_push(&descendants->alive, (struct descendant){command, .found_ns = now_ns()});
}

void descendants_poll(struct descendants *descendants)
{
    uint64_t now = now_ns();
    size_t kept = 0;

    vec_each (process, &descendants->alive)
        if (take_look(descendants, process))
            descendants->alive.at[kept++] = *process;
    descendants->alive.count = kept;
    if (!descendants->alive.count || now < descendants->polled_ns + POLL_NS)
        return;
    descendants->polled_ns = now;
    find_new(descendants, now);
    vec_each (process, &descendants->alive)
        look_if_due(process, now);
}

void descendants_free(struct descendants *descendants)
{
    vec_each (process, &descendants->alive)
        task_drop((struct task *)process->look);
    vec_free(&descendants->alive);
    vec_free(&descendants->missed);
}
