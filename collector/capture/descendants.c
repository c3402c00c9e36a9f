#include "collector/capture/descendants.h"

#include <stdio.h>

#include "collector/capture/targets.h"
#include "collector/util/files.h"
#include "common/base.h"

#define POLL_NS (20 * NS_PER_MS)
#define YOUNG_NS (1 * NS_PER_S) /* for this long, a process is looked at in every poll */
#define SLOW_POLL_NS (500 * NS_PER_MS)

enum {
    MOST_NEW_PIDS = 512, /* in one poll */
    MOST_DESCENDANTS = 4096,
    ENVIRONMENT_BYTES = 256 << 10,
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
        !maps_read(&maps, pid) && maps_find_file(&maps, "libcuda.so") && !has_agent(&maps);
    maps_free(&maps);
    return lacks_agent;
}

/* Returns whether the process is still there. */
static bool look_at(struct descendants *descendants, struct descendant *process)
{
    static char environment[ENVIRONMENT_BYTES];
    ssize_t size = read_proc(process->pid, "environ", environment, sizeof environment);
    struct missed_process missed = {process->pid, ""};

    if (size < 0 || process->is_missed || !is_missed(process->pid, environment, (size_t)size))
        return size != -ENOENT;
    process->is_missed = true;
    if (read_proc(process->pid, "comm", missed.name, sizeof missed.name) > 0)
        missed.name[strcspn(missed.name, "\n")] = '\0';
    if (descendants->missed.count < MOST_DESCENDANTS)
        vec_push(&descendants->missed, missed);
    return true;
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

    if (!descendants->alive.count || now < descendants->polled_ns + POLL_NS)
        return;
    descendants->polled_ns = now;
    find_new(descendants, now);
    vec_each (process, &descendants->alive) {
        bool is_due = now < process->found_ns + YOUNG_NS || now > process->looked_ns + SLOW_POLL_NS;

        process->looked_ns = is_due ? now : process->looked_ns;
        if (!is_due || look_at(descendants, process))
            descendants->alive.at[kept++] = *process;
    }
    descendants->alive.count = kept;
}

void descendants_free(struct descendants *descendants)
{
    vec_free(&descendants->alive);
    vec_free(&descendants->missed);
}
