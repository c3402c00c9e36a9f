/* The tasks that look into one process before it is attached to. */
#pragma once

#include "collector/capture/attacher.h"
#include "collector/capture/maps.h"
#include "collector/util/task.h"

/* `describe` runs in a task, which may outlive its caller, and so gets a copy of `setting`. */
struct describer {
    void *(*describe)(pid_t pid, const struct maps *maps, const char *setting);
    void (*discard)(void *description);
    const char *setting; /* may be NULL */
};

struct examination {
    struct task task;
    pid_t pid;
    struct maps maps;
    struct describer describer;

    /* The result is one of these. Whoever takes `order` sets it to NULL. */
    void *description;
    struct attach_order *order;
};

/* Both start the task, with a copy of `maps`. The second finds the probes of each agent there. */
struct examination *examine_description(pid_t pid, const struct maps *maps,
                                        struct describer describer);
struct examination *examine_probes(pid_t pid, const struct maps *maps);

/* Accepts NULL. The order's links must have been taken. */
void attach_order_free(struct attach_order *order);
