#include "collector/capture/survey.h"

#include <dirent.h>
#include <unistd.h>

#include "collector/util/files.h"

enum {
    DEEPEST_FAMILY = 256,
    SETTLED_SCANS = 20, /* for which a process's size has not changed; it is then read less often */
    SETTLED_PERIOD = 4,
    SLOW_PERIOD =
        20, /* for kernel threads, and for the mappings of a process that looks the same */
};

/* The numbers of fields in /proc/PID/stat. */
enum {
    PARENT = 4,
    START_TIME = 22,
    VIRTUAL_SIZE = 23,
    CODE_START = 26,
    STACK_START = 28,
};

/* Whether an error from /proc is the collector's own, and says nothing about the process. */
static bool is_shortage(ssize_t error)
{
    return error == -EMFILE || error == -ENFILE || error == -ENOMEM;
}

static void begin_reading(struct survey *survey, pid_t pid)
{
    survey->reading_since_ns = now_ns();
    survey->reading = pid;
}

/* False for a process that is gone or dead. */
static bool read_identity(struct survey *survey, pid_t pid, struct identity *identity)
{
    uint64_t fields[STACK_START + 1];
    char text[1024];

    begin_reading(survey, pid);

    ssize_t size = read_proc(pid, "stat", text, sizeof text);
    char *at = strrchr(text, ')');
    if (is_shortage(size))
        survey->task.error = (int)size;
    if (!at || strlen(at) < 4 || at[2] == 'Z')
        return false;

    uint64_t name = table_hash(text, (size_t)(at - text));
    at += 3;
    for (int field = PARENT; field <= STACK_START; field++)
        fields[field] = strtoull(at, &at, 10);
    *identity = (struct identity){.pid = pid,
                                  .parent = (pid_t)fields[PARENT],
                                  .start_time = fields[START_TIME],
                                  .size = fields[VIRTUAL_SIZE],
                                  .image = fields[CODE_START] ^ fields[STACK_START],
                                  .name = name};
    return true;
}

struct sighting *find_sighting(const struct table *processes, pid_t pid)
{
    uint32_t id = table_find(processes, &pid, sizeof pid);

    return id == NO_ID ? NULL : table_value(processes, id);
}

bool survey_wants(const struct survey *survey, pid_t pid)
{
    if (survey->ancestor < 0)
        return true;
    for (int depth = 0; depth < DEEPEST_FAMILY && pid != survey->ancestor; depth++) {
        const struct sighting *process = find_sighting(&survey->processes, pid);
        if (!process)
            return false;
        pid = process->identity.parent;
    }
    return pid == survey->ancestor;
}

/* Each process has its own turn, so that no scan is much longer than another. */
static bool has_turn(const struct survey *survey, pid_t pid, unsigned period)
{
    return (survey->number + (unsigned)pid) % period == 0;
}

/* A node has thousands of processes, and few of them ever change. */
static bool sight(struct sighting *now, struct survey *survey, pid_t pid, ino_t inode)
{
    const struct sighting *before = find_sighting(&survey->before, pid);

    if (before && before->is_stuck) {
        *now = (struct sighting){before->identity, .is_stuck = true};
        return true;
    }
    *now = (struct sighting){.inode = inode};
    if (before && before->inode == inode && before->same_scans >= SETTLED_SCANS &&
        survey->ancestor < 0 &&
        !has_turn(survey, pid, before->identity.size ? SETTLED_PERIOD : SLOW_PERIOD))
        now->identity = before->identity;
    else if (!read_identity(survey, pid, &now->identity))
        return false;
    now->is_target = before && before->is_target &&
                     before->identity.start_time == now->identity.start_time &&
                     before->identity.image == now->identity.image;
    if (before && memcmp(&before->identity, &now->identity, sizeof now->identity) == 0) {
        now->same_scans = before->same_scans + 1;
        now->is_passed_over = before->is_passed_over && !has_turn(survey, pid, SLOW_PERIOD);
    }
    return true;
}

static void read_processes(struct survey *survey)
{
    DIR *proc = opendir("/proc");
    struct sighting sighting;

    if (!proc) {
        survey->task.error = -errno;
        return;
    }
    for (const struct dirent *entry; !survey->is_given_up && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && sight(&sighting, survey, pid, entry->d_ino))
            *(struct sighting *)table_get(&survey->processes, &pid, sizeof pid) = sighting;
    }
    closedir(proc);
}

/* If it has execed since it was sighted, the next scan would take the agent for a former one's. */
static bool is_same_program(struct survey *survey, const struct identity *sighted)
{
    struct identity now;

    return read_identity(survey, sighted->pid, &now) && now.image == sighted->image;
}

/* Mappings are slow to read, so that waits for a change of size, which a new library brings. */
static void find_candidates(struct survey *survey)
{
    table_each (id, &survey->processes) {
        struct sighting *process = table_value(&survey->processes, id);
        struct candidate candidate = {.identity = process->identity};

        if (process->is_passed_over || process->is_target || process->is_stuck ||
            !process->identity.size || !survey_wants(survey, process->identity.pid) ||
            survey->is_given_up)
            continue;
        begin_reading(survey, process->identity.pid);
        process->is_passed_over =
            !is_shortage(maps_read_in_task(&candidate.maps, process->identity.pid));
        if (has_agent(&candidate.maps) && is_same_program(survey, &process->identity))
            vec_push(&survey->candidates, candidate);
        else
            maps_free(&candidate.maps);
    }
}

static void look(struct task *task)
{
    struct survey *survey = (struct survey *)task;

    read_processes(survey);
    find_candidates(survey);
    survey->reading = 0;
}

static void clear(struct task *task)
{
    struct survey *survey = (struct survey *)task;

    vec_each (candidate, &survey->candidates)
        maps_free(&candidate->maps);
    vec_free(&survey->candidates);
    table_free(&survey->before);
    table_free(&survey->processes);
}

struct survey *survey_new(const struct table *before, pid_t ancestor, unsigned number)
{
    struct survey *survey = allocate(1, sizeof *survey);

    survey->task = (struct task){.work = look, .clear = clear};
    survey->ancestor = ancestor;
    survey->number = number;
    survey->before.value_size = survey->processes.value_size = sizeof(struct sighting);
    table_each (id, before) {
        struct sighting *copy = table_get(&survey->before, table_key(before, id), sizeof(pid_t));
        *copy = *(const struct sighting *)table_value(before, id);
        copy->is_target = copy->is_stuck = false;
    }
    return survey;
}

struct census take_census(void)
{
    char text[128];

    read_proc(getpid(), "../loadavg", text, sizeof text);

    char *at = strchr(text, '/'); /* in "RUNNING/ALL LAST_PID" */
    if (!at)
        return (struct census){0};

    long threads = strtol(at + 1, &at, 10);
    return (struct census){threads, strtol(at, NULL, 10)};
}

/* These two read `status`, which takes none of the locks that a process can hold for long. */
bool process_is_stopped(pid_t pid)
{
    char text[512];

    read_proc(pid, "status", text, sizeof text);
    return strcasestr(text, "\nState:\tT");
}

bool process_has_ended(pid_t pid)
{
    char text[4096];
    ssize_t size = read_proc(pid, "status", text, sizeof text);

    return !is_shortage(size) && size < (ssize_t)sizeof text - 1 && !strstr(text, "\nVmSize:");
}
