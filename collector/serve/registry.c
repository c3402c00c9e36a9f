#include "collector/serve/registry.h"

#include "collector/capture/description.h"
#include "collector/capture/library.h"
#include "collector/util/fail.h"

#define LINGER_NS (120 * NS_PER_S)

enum {
    DEFAULT_KERNELS = 50,
    MOST_KERNELS = 1000,
    KERNELS_IN_ALL = 20000,
    MOST_LINGERING = 512,
};

int registry_init(struct registry *registry, const struct serve_options *options)
{
    double kernels =
        options->metric_kernels.is_set ? options->metric_kernels.value : DEFAULT_KERNELS;

    *registry = (struct registry){.kubelet_logs = options->kubelet_logs,
                                  .limits = {(size_t)kernels, KERNELS_IN_ALL},
                                  .polled_ns = now_ns()};
    if (kernels > MOST_KERNELS)
        return fail(-EINVAL, "--metric-kernels may be at most %d", MOST_KERNELS);
    return selector_init(&registry->selector, options);
}

static void free_entry(struct registry *registry, struct registry_entry *entry)
{
    series_free(&entry->series, &registry->limits);
    free(entry);
}

void registry_free(struct registry *registry)
{
    vec_each (entry, &registry->entries)
        free_entry(registry, *entry);
    vec_free(&registry->entries);
    selector_free(&registry->selector);
}

/* A process with an earlier one's labels takes over its entry: series must differ in labels. */
static struct registry_entry *admit(struct registry *registry, pid_t pid,
                                    const struct labels *labels)
{
    struct registry_entry *entry = NULL;
    size_t kept = 0;

    vec_each (each, &registry->entries) {
        if (memcmp(&(*each)->labels, labels, LABEL_SIMULATED * sizeof *labels->values) == 0)
            entry = *each;
        else
            registry->entries.at[kept++] = *each;
    }
    registry->entries.count = kept;
    if (!entry) {
        entry = allocate(1, sizeof *entry);
        *entry = (struct registry_entry){.pid = pid, .labels = *labels};
    }
    entry->state = AGENT_WAITING;
    entry->has_launched = false;
    entry->ended_ns = 0;
    vec_push(&registry->entries, entry);
    return entry;
}

/* Under LD_PRELOAD every shell has the agent, and would hand its probes to whatever it execs. */
static bool is_bystander(const struct maps *maps, const struct environment *environment)
{
    return has_agent_name(environment_get(environment, "LD_PRELOAD")) &&
           !maps_find_file(maps, "libcuda.so") && !maps_find_file(maps, SIMULATED_DRIVER);
}

struct description {
    struct environment environment;
    struct labels labels;
    bool is_bystander;
    bool is_present; /* the rank is that of its present variables */
};

static void *describe(pid_t pid, const struct maps *maps, const char *kubelet_logs)
{
    struct description *process = allocate(1, sizeof *process);

    environment_read(&process->environment, pid, maps);
    process->is_bystander = is_bystander(maps, &process->environment);
    if (!process->is_bystander) {
        description_begin(&process->labels, pid, maps, &process->environment, kubelet_logs);
        process->is_present =
            description_finish(&process->labels, pid, maps, &process->environment);
    }
    return process;
}

static void discard(void *description)
{
    free(((struct description *)description)->environment.text);
    free(description);
}

struct registry_entry *registry_find(const struct registry *registry, pid_t pid)
{
    for (size_t i = registry->entries.count; i-- > 0;)
        if (registry->entries.at[i]->pid == pid)
            return registry->entries.at[i];
    return NULL;
}

/*
 * A process that was once accepted has taken another name or begun to launch, and keeps its entry.
 */
static enum target_choice judge(void *context, pid_t pid, const void *description,
                                bool was_accepted)
{
    const struct description *process = description;
    struct registry *registry = context;
    struct registry_entry *entry = was_accepted ? registry_find(registry, pid) : NULL;

    if (process->is_bystander)
        return TARGET_NOT_YET;
    if (process->environment.error && !entry && !process_has_ended(pid))
        say("warning: cannot read the variables of PID %d: %s; its labels and the filters go "
            "without them",
            pid, strerror(-process->environment.error));
    /* With nothing to go by, as when the process is exiting, the last choice stands. */
    if (entry && (process->environment.error || !*process->labels.values[LABEL_COMMAND]))
        return entry->ended_ns ? TARGET_REFUSE : TARGET_ACCEPT;
    if (!selector_accepts(&registry->selector, &process->labels, &process->environment))
        return TARGET_REFUSE;
    entry = entry ?: admit(registry, pid, &process->labels);
    entry->ended_ns = 0;
    memcpy(entry->labels.values[LABEL_COMMAND], process->labels.values[LABEL_COMMAND], LABEL_BYTES);
    if (process->is_present && *process->labels.values[LABEL_RANK])
        memcpy(entry->labels.values[LABEL_RANK], process->labels.values[LABEL_RANK], LABEL_BYTES);
    return TARGET_ACCEPT;
}

static void forget(void *context, pid_t pid)
{
    struct registry_entry *entry = registry_find(context, pid);

    if (entry)
        entry->ended_ns = now_ns();
}

struct target_filter registry_filter(struct registry *registry, struct targets *targets)
{
    registry->targets = targets;
    return (struct target_filter){
        {describe, discard, registry->kubelet_logs}, judge, forget, registry};
}

void registry_take_launches(struct registry *registry, pid_t pid)
{
    struct registry_entry *entry = registry_find(registry, pid);

    if (!entry || entry->has_launched)
        return;
    entry->has_launched = true;
    targets_ask_again(registry->targets, pid);
}

struct registry_entry *registry_hold(struct registry *registry, pid_t pid)
{
    struct registry_entry *entry = registry_find(registry, pid);

    if (!entry) { /* its last events have outlasted it */
        struct labels labels = {0};
        snprintf(labels.values[LABEL_PID], LABEL_BYTES, "%d", pid);
        entry = admit(registry, pid, &labels);
        entry->ended_ns = now_ns();
    }
    entry->holders++;
    entry->is_shown = true;
    return entry;
}

void registry_poll(struct registry *registry)
{
    uint64_t now = now_ns();
    size_t ended = 0, kept = 0;

    if (now < registry->polled_ns + NS_PER_S)
        return;
    vec_each (entry, &registry->entries)
        ended += (*entry)->ended_ns != 0;
    vec_each (each, &registry->entries) {
        struct registry_entry *entry = *each;
        bool is_over =
            entry->ended_ns && (ended-- > MOST_LINGERING || now > entry->ended_ns + LINGER_NS);

        series_age(&entry->series, to_seconds(now - registry->polled_ns));
        if (is_over) {
            entry->is_shown = false;
            series_free(&entry->series, &registry->limits);
        }
        if (is_over && !entry->holders)
            free_entry(registry, entry);
        else
            registry->entries.at[kept++] = entry;
    }
    registry->entries.count = kept;
    registry->polled_ns = now;
}
