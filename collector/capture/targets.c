#include "collector/capture/targets.h"

#include <dirent.h>
#include <unistd.h>

#include "collector/capture/library.h"
#include "collector/util/files.h"

enum {
    MOST_TARGETS = 4096,
    MOST_COPIES = 4, /* of the agent, in one process */
    DEEPEST_FAMILY = 256,
    START_TIME_FIELD = 22,
};

struct identity {
    pid_t parent;
    uint64_t start_time;
};

/* False for a process that is gone or dead. */
static bool read_identity(pid_t pid, struct identity *identity)
{
    char text[1024];
    char *at = read_proc(pid, "stat", text, sizeof text) > 0 ? strrchr(text, ')') : NULL;

    if (!at || strlen(at) < 4 || at[2] == 'Z')
        return false;
    identity->parent = (pid_t)strtol(at + 3, &at, 10);
    for (int field = 5; field <= START_TIME_FIELD; field++)
        identity->start_time = strtoull(at, &at, 10);
    return true;
}

bool is_agent(const struct mapping *mapping)
{
    const char *name = basename(mapping->path);
    return strstr(name, ".so") && has_agent_name(name);
}

static int attach_to(struct target *target, struct tap *tap)
{
    struct maps maps = {0};
    int copies = 0, error = 0;
    uint64_t last_inode = 0;

    maps_read(&maps, target->pid);
    vec_each (mapping, &maps) {
        if (!is_agent(mapping) || mapping->inode == last_inode)
            continue;
        copies++;
        last_inode = mapping->inode;

        int root = open_root_of(target->pid), library = mapping_open(mapping, target->pid, root);
        error = library < 0 ? library : tap_attach(tap, library, target->pid, &target->attachment);
        close(library);
        close(root);
        if (error || copies == MOST_COPIES)
            break;
    }
    maps_free(&maps);
    return copies ? error : 1;
}

static void consider(struct targets *targets, struct tap *tap, pid_t pid, uint64_t start_time)
{
    struct target target = {.pid = pid, .start_time = start_time, .seen = true};

    vec_each (known, &targets->list) {
        if (known->pid == pid && known->start_time == start_time) {
            known->seen = true;
            tap_end_greeting(&known->attachment);
            return;
        }
    }

    int error = targets->list.count < MOST_TARGETS ? attach_to(&target, tap) : 1;
    if (error > 0)
        return;
    if (error) {
        /* It stays on the list, so that this is said once. */
        tap_detach(&target.attachment);
        say("cannot attach to PID %d: %s; %s", pid, strerror(-error), tap_advice(error));
        targets->error = error;
    }
    vec_push(&targets->list, target);
}

static bool descends_from(const struct table *family, pid_t pid, pid_t ancestor)
{
    for (int depth = 0; depth < DEEPEST_FAMILY && pid != ancestor; depth++) {
        uint32_t id = table_find(family, &pid, sizeof pid);
        if (id == NO_ID)
            return false;
        pid = ((const struct identity *)table_value(family, id))->parent;
    }
    return pid == ancestor;
}

static void read_family(struct table *family)
{
    DIR *proc = opendir("/proc");
    struct identity identity;

    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && read_identity(pid, &identity))
            *(struct identity *)table_get(family, &pid, sizeof pid) = identity;
    }
    if (proc)
        closedir(proc);
}

static bool is_listed(const struct targets *targets, pid_t pid)
{
    vec_each (known, &targets->list)
        if (known->pid == pid)
            return true;
    return false;
}

void targets_scan(struct targets *targets, struct tap *tap)
{
    struct table family = {.value_size = sizeof(struct identity)};
    size_t kept = 0;

    read_family(&family);
    targets->ancestor_is_alive = table_find(&family, &targets->ancestor, sizeof(pid_t)) != NO_ID;
    table_each (id, &family) {
        pid_t pid = *(const pid_t *)table_key(&family, id);
        /* A target stays one when its parent exits. */
        if (targets->ancestor == EVERY_PROCESS || is_listed(targets, pid) ||
            descends_from(&family, pid, targets->ancestor))
            consider(targets, tap, pid,
                     ((const struct identity *)table_value(&family, id))->start_time);
    }
    table_free(&family);

    targets->attached = 0;
    vec_each (target, &targets->list) {
        if (!target->seen) {
            tap_detach(&target->attachment);
            continue;
        }
        target->seen = false;
        targets->attached += target->attachment.links.count > 0;
        targets->list.at[kept++] = *target;
    }
    targets->list.count = kept;
}

void targets_free(struct targets *targets)
{
    vec_each (target, &targets->list)
        tap_detach(&target->attachment);
    vec_free(&targets->list);
    targets->attached = 0;
}

char *explain_missing_agent(pid_t pid)
{
    struct maps maps = {0};
    int error = maps_read(&maps, pid);
    bool found = false;

    vec_each (mapping, &maps)
        found |= is_agent(mapping);
    maps_free(&maps);
    if (found)
        return NULL;
    if (error == -ENOENT || error == -ESRCH)
        return format_text("there is no running process with PID %d", pid);
    if (error)
        return format_text("cannot look into PID %d: %s; run gputap with sudo, or with the "
                           "capability SYS_PTRACE",
                           pid, strerror(-error));

    char *library = library_find();
    char *why = format_text("PID %d does not have libgputap.so; start the program with "
                            "CUDA_INJECTION64_PATH=%s, which takes effect when it first uses CUDA",
                            pid, library ?: "/path/to/libgputap.so");
    free(library);
    return why;
}
