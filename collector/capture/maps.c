#include "collector/capture/maps.h"

#include <stdio.h>
#include <unistd.h>

#include "collector/capture/library.h"
#include "collector/util/prefix.h"
#include "collector/util/task.h"

enum {
    MOST_MAPPINGS = 16384,
    MOST_PATH_BYTES = 1 << 20,
    MOST_LINES = 1 << 20,
};

/* A line reads: START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
static bool parse_line(char *line, struct mapping *mapping)
{
    static const char deleted[] = " (deleted)";
    char *at;

    mapping->start = strtoull(line, &at, 16);
    mapping->end = strtoull(at + 1, &at, 16);
    if (strnlen(at, 6) < 6 || at[3] != 'x')
        return false;
    mapping->offset = strtoull(at + 5, &at, 16);
    mapping->device = strtoull(at, &at, 16) << 32;
    mapping->device |= strtoull(at + 1, &at, 16);
    mapping->inode = strtoull(at, &at, 10);
    mapping->path = at + strspn(at, " ");

    size_t length = strcspn(mapping->path, "\n"), suffix = sizeof deleted - 1;
    if (length > suffix && strncmp(mapping->path + length - suffix, deleted, suffix) == 0)
        length -= suffix;
    mapping->path[length] = '\0';
    return true;
}

int maps_read_in_task(struct maps *maps, pid_t pid)
{
    char *path = format_text("/proc/%d/maps", pid), *line = NULL;
    FILE *file = fopen(path, "re");
    int error = file ? 0 : -errno;
    struct maps fresh = {0};
    size_t size = 0, path_bytes = 0, lines = 0;
    struct mapping mapping;

    while (file && fresh.count < MOST_MAPPINGS && path_bytes < MOST_PATH_BYTES &&
           lines++ < MOST_LINES && getline(&line, &size, file) > 0) {
        if (!parse_line(line, &mapping))
            continue;
        path_bytes += strlen(mapping.path);
        mapping.path = format_text("%s", mapping.path);
        vec_push(&fresh, mapping);
    }
    if (file)
        fclose(file);
    free(line);
    free(path);
    if (!fresh.count)
        return error ?: -ESRCH;
    maps_free(maps);
    *maps = fresh;
    return 0;
}

struct maps_task {
    struct task task;
    pid_t pid;
    bool wants_root;
    struct maps maps;
    int root;
};

static void read_maps(struct task *task)
{
    struct maps_task *reading = (struct maps_task *)task;

    task->error = maps_read_in_task(&reading->maps, reading->pid);
    if (!task->error && reading->wants_root)
        reading->root = open_root_of(reading->pid);
}

static void clear_maps_task(struct task *task)
{
    struct maps_task *reading = (struct maps_task *)task;

    maps_free(&reading->maps);
    if (reading->root >= 0)
        close(reading->root);
}

struct maps_task *maps_begin(pid_t pid, bool wants_root)
{
    struct maps_task *reading = allocate(1, sizeof *reading);

    *reading = (struct maps_task){
        {.work = read_maps, .clear = clear_maps_task}, pid, wants_root, .root = -1};
    task_start_for(&reading->task, pid);
    return reading;
}

bool maps_are_ready(const struct maps_task *reading)
{
    return task_is_done(&reading->task);
}

int maps_finish(struct maps_task *reading, struct maps *maps, int *root)
{
    if (!task_wait_briefly(&reading->task, reading->pid))
        return -ETIMEDOUT;

    int error = reading->task.error;
    if (!error) {
        maps_free(maps);
        *maps = reading->maps;
        reading->maps = (struct maps){0};
        if (root)
            *root = reading->root;
        reading->root = -1;
    }
    task_drop(&reading->task);
    return error;
}

int maps_read(struct maps *maps, pid_t pid)
{
    return maps_finish(maps_begin(pid, false), maps, NULL);
}

void maps_free(struct maps *maps)
{
    vec_each (mapping, maps)
        free(mapping->path);
    vec_free(maps);
}

static int compare_with_mapping(const void *key, const void *item)
{
    const uint64_t *address = key;
    const struct mapping *mapping = item;

    return (*address >= mapping->end) - (*address < mapping->start);
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    if (!maps->count)
        return NULL;
    return bsearch(&address, maps->at, maps->count, sizeof *maps->at, compare_with_mapping);
}

const struct mapping *maps_find_file(const struct maps *maps, const char *prefix)
{
    vec_each (mapping, maps)
        if (has_prefix(basename(mapping->path), prefix))
            return mapping;
    return NULL;
}

bool is_agent(const struct mapping *mapping)
{
    const char *name = basename(mapping->path);
    return strstr(name, ".so") && has_agent_name(name);
}

bool has_agent(const struct maps *maps)
{
    vec_each (mapping, maps)
        if (is_agent(mapping))
            return true;
    return false;
}
