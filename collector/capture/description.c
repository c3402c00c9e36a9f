#include "collector/capture/description.h"

#include "collector/capture/container.h"

void description_begin(struct labels *labels, pid_t pid, const struct maps *maps,
                       const struct environment *environment, const char *kubelet_logs)
{
    labels_start(labels, pid);
    labels_take_job(labels, environment, environment);
    container_describe(labels, pid, environment, kubelet_logs);
    if (maps_find_file(maps, SIMULATED_DRIVER))
        labels_offer(labels, LABEL_SIMULATED, "true");
}

bool description_finish(struct labels *labels, pid_t pid, const struct maps *maps,
                        const struct environment *environment)
{
    struct environment present = {0};

    /* A spawned worker sets its own RANK, and may have inherited its parent's. */
    if (!environment->error && !environment->is_present &&
        !environment_read_present(&present, pid, maps))
        labels_take_job(labels, &present, environment);
    free(present.text);
    container_find_namespace(labels, pid, environment);
    return environment->is_present || present.is_present;
}
