#include "collector/capture/examination.h"

enum {
    MOST_COPIES = 4 /* of the agent, in one process */
};

void attach_order_free(struct attach_order *order)
{
    if (!order)
        return;
    vec_each (library, &order->libraries)
        probed_file_free(library);
    vec_free(&order->libraries);
    free(order);
}

static void clear(struct task *task)
{
    struct examination *examination = (struct examination *)task;

    if (examination->description)
        examination->describer.discard(examination->description);
    attach_order_free(examination->order);
    maps_free(&examination->maps);
    free((char *)examination->describer.setting);
}

static struct examination *start(void (*work)(struct task *), pid_t pid, const struct maps *maps,
                                 struct describer describer)
{
    struct examination *examination = allocate(1, sizeof *examination);

    if (describer.setting)
        describer.setting = format_text("%s", describer.setting);
    *examination =
        (struct examination){{.work = work, .clear = clear}, pid, .describer = describer};
    vec_each (mapping, maps) {
        struct mapping copy = *mapping;
        copy.path = format_text("%s", mapping->path);
        vec_push(&examination->maps, copy);
    }
    task_start(&examination->task);
    return examination;
}

static void describe(struct task *task)
{
    struct examination *examination = (struct examination *)task;
    const struct describer *describer = &examination->describer;

    examination->description =
        describer->describe(examination->pid, &examination->maps, describer->setting);
}

struct examination *examine_description(pid_t pid, const struct maps *maps,
                                        struct describer describer)
{
    return start(describe, pid, maps, describer);
}

static void find_probes(struct task *task)
{
    struct examination *examination = (struct examination *)task;
    struct attach_order *order = examination->order = allocate(1, sizeof *order);
    struct probed_file library;
    uint64_t last_inode = 0;

    order->pid = examination->pid;
    vec_each (mapping, &examination->maps) {
        if (!is_agent(mapping) || mapping->inode == last_inode)
            continue;
        last_inode = mapping->inode;
        task->error = inspect_probes(mapping, order->pid, &library);
        vec_push(&order->libraries, library);
        if (task->error || order->libraries.count == MOST_COPIES)
            break;
    }
}

struct examination *examine_probes(pid_t pid, const struct maps *maps)
{
    return start(find_probes, pid, maps, (struct describer){0});
}
