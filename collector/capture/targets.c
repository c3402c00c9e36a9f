#include "collector/capture/targets.h"

#include <dirent.h>
#include <unistd.h>

#include "collector/capture/library.h"
#include "collector/util/async_close.h"
#include "collector/util/fail.h"
#include "collector/util/files.h"

/* Attaching waits while the kernel removes other probes, and the ring buffer fills meanwhile. */
#define LONGEST_SCAN_NS (400 * NS_PER_MS)
#define REMOVAL_PAUSE_NS (3 * NS_PER_S) /* each removal of probes costs a fork */

enum {
    MOST_TARGETS = 4096,
    MOST_COPIES = 4, /* of the agent, in one process */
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

struct identity {
    pid_t pid, parent;
    uint64_t start_time, size, image;
};

struct scan_entry {
    struct identity identity;
    ino_t inode; /* of its directory, which a later process with its PID does not share */
    unsigned same_scans;
    bool is_passed_over; /* as it is now */
};

/* False for a process that is gone or dead. */
static bool read_identity(pid_t pid, struct identity *identity)
{
    uint64_t fields[STACK_START + 1];
    char text[1024];
    char *at = read_proc(pid, "stat", text, sizeof text) > 0 ? strrchr(text, ')') : NULL;

    if (!at || strlen(at) < 4 || at[2] == 'Z')
        return false;
    at += 3;
    for (int field = PARENT; field <= STACK_START; field++)
        fields[field] = strtoull(at, &at, 10);
    *identity = (struct identity){pid, (pid_t)fields[PARENT], fields[START_TIME],
                                  fields[VIRTUAL_SIZE], fields[CODE_START] ^ fields[STACK_START]};
    return true;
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

static int attach_to(struct target *target, struct usdt_reader *usdt, const struct maps *maps)
{
    int copies = 0, error = 0;
    uint64_t last_inode = 0;

    vec_each (mapping, maps) {
        if (!is_agent(mapping) || mapping->inode == last_inode)
            continue;
        copies++;
        last_inode = mapping->inode;

        int root = open_root_of(target->pid), library = mapping_open(mapping, target->pid, root);
        error =
            library < 0 ? library : usdt_attach(usdt, library, target->pid, &target->attachment);
        close(library);
        close(root);
        if (error || copies == MOST_COPIES)
            break;
    }
    return error;
}

/* Returns false if the process is not put on the list. */
static bool consider(struct targets *targets, struct usdt_reader *usdt,
                     const struct identity *identity)
{
    struct target target = {
        .pid = identity->pid, .start_time = identity->start_time, .image = identity->image};
    const struct target_filter *filter = &targets->filter;
    enum target_choice choice = TARGET_NOT_YET;
    struct maps maps = {0};

    if (targets->list.count < MOST_TARGETS && !maps_read(&maps, target.pid) && has_agent(&maps))
        choice = filter->judge ? filter->judge(filter->context, target.pid, &maps) : TARGET_ACCEPT;

    int error = choice == TARGET_ACCEPT ? attach_to(&target, usdt, &maps) : 0;
    maps_free(&maps);
    if (error) {
        /* It stays on the list, so that this is said once. */
        usdt_detach(&target.attachment);
        say("cannot attach to PID %d: %s; %s", target.pid, strerror(-error), usdt_advice(error));
        targets->error = error;
    }
    target.is_refused = choice == TARGET_REFUSE;
    if (choice != TARGET_NOT_YET)
        vec_push(&targets->list, target);
    return choice != TARGET_NOT_YET;
}

static bool descends_from(const struct table *family, pid_t pid, pid_t ancestor)
{
    for (int depth = 0; depth < DEEPEST_FAMILY && pid != ancestor; depth++) {
        uint32_t id = table_find(family, &pid, sizeof pid);
        if (id == NO_ID)
            return false;
        pid = ((const struct scan_entry *)table_value(family, id))->identity.parent;
    }
    return pid == ancestor;
}

/* Each process has its own turn, so that no scan is much longer than another. */
static bool has_turn(const struct targets *targets, pid_t pid, unsigned period)
{
    return (targets->scans + (unsigned)pid) % period == 0;
}

/* A node has thousands of processes, and few of them ever change. */
static bool scan_process(struct scan_entry *now, const struct targets *targets, pid_t pid,
                         ino_t inode)
{
    uint32_t id = table_find(&targets->family, &pid, sizeof pid);
    const struct scan_entry *before = id == NO_ID ? NULL : table_value(&targets->family, id);

    *now = (struct scan_entry){.inode = inode};
    if (before && before->inode == inode && before->same_scans >= SETTLED_SCANS &&
        targets->ancestor == EVERY_PROCESS &&
        !has_turn(targets, pid, before->identity.size ? SETTLED_PERIOD : SLOW_PERIOD))
        now->identity = before->identity;
    else if (!read_identity(pid, &now->identity))
        return false;
    if (before && memcmp(&before->identity, &now->identity, sizeof now->identity) == 0) {
        now->same_scans = before->same_scans + 1;
        now->is_passed_over = before->is_passed_over && !has_turn(targets, pid, SLOW_PERIOD);
    }
    return true;
}

static void read_family(struct table *family, const struct targets *targets)
{
    DIR *proc = opendir("/proc");
    struct scan_entry scanned;

    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && scan_process(&scanned, targets, pid, entry->d_ino))
            *(struct scan_entry *)table_get(family, &pid, sizeof pid) = scanned;
    }
    if (proc)
        closedir(proc);
}

struct target *targets_find(const struct targets *targets, pid_t pid)
{
    vec_each (known, &targets->list)
        if (known->pid == pid)
            return known;
    return NULL;
}

static void remove_probes(void *context)
{
    struct targets *targets = context;

    vec_each (attachment, &targets->to_detach)
        usdt_detach(attachment);
    vec_free(&targets->to_detach);
    vec_each (target, &targets->list)
        usdt_end_name_request(&target->attachment);
}

static void forget_losses(struct targets *targets, const struct usdt_reader *usdt,
                          const struct table *family)
{
    size_t kept = 0;

    vec_each (pid, &targets->exited) {
        if (table_find(family, pid, sizeof *pid) == NO_ID)
            usdt_forget_losses(usdt, *pid);
        else if (!targets_find(targets, *pid) && kept < MOST_TARGETS)
            targets->exited.at[kept++] = *pid; /* it was still exiting, or has execed */
    }
    targets->exited.count = kept;
}

/* Probes stay through an exec, but a filter must be asked about the new program. */
static void drop_the_gone(struct targets *targets, const struct table *family)
{
    const struct target_filter *filter = &targets->filter;
    bool has_name_requests = false;
    size_t kept = 0;

    vec_each (target, &targets->list) {
        uint32_t id = table_find(family, &target->pid, sizeof target->pid);
        const struct scan_entry *now = id == NO_ID ? NULL : table_value(family, id);
        bool is_alive = now && now->identity.start_time == target->start_time;

        target->is_gone = !is_alive || (filter->judge && now->identity.image != target->image);
        /* Not in the background, where these probes could still fire beside their successors. */
        if (target->is_gone && is_alive && now->identity.size)
            usdt_detach(&target->attachment);
        if (target->is_gone && !target->is_refused)
            vec_push(&targets->exited, target->pid);
        has_name_requests |= target->attachment.name_requests.count;
    }
    vec_each (target, &targets->list) {
        if (!target->is_gone) {
            targets->list.at[kept++] = *target;
            continue;
        }
        vec_push(&targets->to_detach, target->attachment);
        if (filter->forget && !target->is_refused)
            filter->forget(filter->context, target->pid);
    }
    targets->list.count = kept;
    if ((has_name_requests || targets->to_detach.count) && now_ns() >= targets->next_removal_ns) {
        targets->next_removal_ns = now_ns() + REMOVAL_PAUSE_NS;
        async_close(remove_probes, targets);
    }
}

/* Mappings are slow to read, so that waits for a change of size, which a new library brings. */
static void add_the_new(struct targets *targets, struct usdt_reader *usdt,
                        const struct table *family)
{
    uint64_t deadline_ns = now_ns() + LONGEST_SCAN_NS;

    table_each (id, family) {
        struct scan_entry *scanned = table_value(family, id);
        const struct identity *process = &scanned->identity;

        if (scanned->is_passed_over || !process->size || targets_find(targets, process->pid) ||
            (targets->ancestor != EVERY_PROCESS &&
             !descends_from(family, process->pid, targets->ancestor)))
            continue;
        if (targets->list.count && now_ns() > deadline_ns)
            break;
        scanned->is_passed_over = !consider(targets, usdt, process);
    }
}

void targets_scan(struct targets *targets, struct usdt_reader *usdt)
{
    struct table family = {.value_size = sizeof(struct scan_entry)};

    read_family(&family, targets);
    targets->ancestor_is_alive = table_find(&family, &targets->ancestor, sizeof(pid_t)) != NO_ID;
    forget_losses(targets, usdt, &family);
    drop_the_gone(targets, &family); /* a target stays one when its parent exits */
    add_the_new(targets, usdt, &family);
    table_free(&targets->family);
    targets->family = family;

    targets->scans++;
    targets->attached = targets->refused = 0;
    vec_each (target, &targets->list) {
        targets->attached += target->attachment.links.count > 0;
        targets->refused += target->is_refused;
    }
    targets->failed = targets->list.count - targets->attached - targets->refused;
}

void targets_free(struct targets *targets)
{
    vec_each (target, &targets->list)
        vec_push(&targets->to_detach, target->attachment);
    vec_free(&targets->list);
    if (targets->to_detach.count)
        async_close(remove_probes, targets);
    vec_free(&targets->exited);
    table_free(&targets->family);
    targets->attached = 0;
}

char *explain_missing_agent(pid_t pid)
{
    struct maps maps = {0};
    int error = maps_read(&maps, pid);
    bool found = has_agent(&maps);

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
