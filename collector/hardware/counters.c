#include "collector/hardware/counters.h"

#include <gputap/timeline.h>
#include <sys/socket.h>

#include "collector/capture/maps.h"

#define LAST_SAMPLES_NS (3 * NS_PER_S)
#define TOO_SOON "the recording ended before sampling had begun; record for longer"

enum {
    MOST_GPUS = 16,
    MOST_PROCESSES = 4096,
    MOST_DEVICES = 64, /* of one process */
    BATCHES_AT_ONCE = 8,
};

struct counted_process {
    uint64_t used_devices; /* a bit each */
    bool is_simulated;
};

struct counted_gpu {
    struct helper helper;
    bool has_samples;
    char problem[PROBLEM_BYTES];
};

static struct counted_gpu *gpu_at(const struct counters *counters, uint32_t id)
{
    return table_value(&counters->gpus, id);
}

static void name_cupti(struct pm_request *request, uint32_t pid)
{
    struct maps maps = {0};

    maps_read(&maps, (pid_t)pid);

    const struct mapping *cupti = maps_find_file(&maps, "libcupti.so");
    snprintf(request->cupti, sizeof request->cupti, "%s", cupti ? cupti->path : "");
    maps_free(&maps);
}

/* Returns the GPU's id, or NO_ID if there are too many. */
static uint32_t sample_gpu(struct counters *counters, struct gpu_key key, uint32_t pid)
{
    struct pm_request request = {.gpu = key};
    uint32_t id = table_find(&counters->gpus, &key, sizeof key);

    if (id != NO_ID || table_count(&counters->gpus) == MOST_GPUS)
        return id;
    id = table_intern(&counters->gpus, &key, sizeof key);
    if (counters->trusts_processes)
        name_cupti(&request, pid);

    struct counted_gpu *gpu = gpu_at(counters, id);
    int error = vendor_helper_start(&gpu->helper, PM_HELPER)
                    ?: packet_send(gpu->helper.socket, &request, sizeof request, -1, MSG_DONTWAIT);
    if (error)
        set_problem(gpu->problem, "the sampler cannot start: %s", strerror(-error));
    return id;
}

static void take_operations(struct counters *counters, struct counted_process *process,
                            const struct event *event)
{
    struct gputap_operation operation;

    for (size_t i = 0; i < event->count; i++) {
        event_element(event, i, &operation, sizeof operation);

        struct counted_use use = {event->pid, operation.run.device};
        if (use.device >= MOST_DEVICES || process->used_devices >> use.device & 1)
            continue;
        process->used_devices |= UINT64_C(1) << use.device;
        *(uint32_t *)table_get(&counters->uses, &use, sizeof use) = NO_ID;
    }
}

/* An agent lists its devices with each status. */
static void take_devices(struct counters *counters, const struct counted_process *process,
                         const struct event *event)
{
    struct gputap_device device;

    for (size_t i = 0; i < event->count; i++) {
        event_element(event, i, &device, sizeof device);

        struct counted_use use = {event->pid, device.device};
        uint32_t id = table_find(&counters->uses, &use, sizeof use);
        uint32_t *gpu = id == NO_ID ? NULL : table_value(&counters->uses, id);
        if (gpu && *gpu == NO_ID)
            *gpu = sample_gpu(counters, gpu_key_of(&device, process->is_simulated), event->pid);
    }
}

void counters_take_event(struct counters *counters, const struct event *event)
{
    if (event->kind != EVENT_STATUS && event->kind != EVENT_OPERATIONS &&
        event->kind != EVENT_DEVICE)
        return;
    counters->processes.value_size = sizeof(struct counted_process);
    counters->gpus.value_size = sizeof(struct counted_gpu);
    counters->uses.value_size = sizeof(uint32_t);
    if (table_count(&counters->processes) == MOST_PROCESSES &&
        table_find(&counters->processes, &event->pid, sizeof event->pid) == NO_ID)
        return;

    struct counted_process *process =
        table_get(&counters->processes, &event->pid, sizeof event->pid);
    if (event->kind == EVENT_STATUS)
        process->is_simulated = event->status.flags & GPUTAP_SIMULATED;
    else if (event->kind == EVENT_OPERATIONS)
        take_operations(counters, process, event);
    else
        take_devices(counters, process, event);
}

/* Returns whether there may be more. A batch without samples is the helper's last. */
static bool take_batch(struct counters *counters, uint32_t id)
{
    struct counted_gpu *gpu = gpu_at(counters, id);
    struct pm_batch batch;
    ssize_t size = packet_receive(gpu->helper.socket, &batch, sizeof batch, NULL, MSG_DONTWAIT);

    if (size == -EAGAIN)
        return false;
    if (size == sizeof batch && batch.count) {
        gpu->has_samples = true;
        counters->take(counters->context, table_key(&counters->gpus, id), &batch);
        return true;
    }
    set_problem(gpu->problem, "%s",
                size == sizeof batch ? batch.problem : "CUPTI has crashed in the sampler");
    if (!gpu->has_samples)
        set_problem(gpu->problem, TOO_SOON);
    helper_kill(&gpu->helper, 0);
    return false;
}

void counters_poll(struct counters *counters)
{
    table_each (id, &counters->gpus)
        for (int i = 0; i < BATCHES_AT_ONCE && gpu_at(counters, id)->helper.pid; i++)
            if (!take_batch(counters, id))
                break;
}

static bool has_helper(const struct counters *counters)
{
    table_each (id, &counters->gpus)
        if (gpu_at(counters, id)->helper.pid)
            return true;
    return false;
}

void counters_stop(struct counters *counters)
{
    uint64_t deadline_ns = now_ns() + LAST_SAMPLES_NS;

    table_each (id, &counters->gpus)
        if (gpu_at(counters, id)->helper.pid)
            shutdown(gpu_at(counters, id)->helper.socket, SHUT_WR);
    while (has_helper(counters) && now_ns() < deadline_ns) {
        sleep_ns(NS_PER_MS);
        counters_poll(counters);
    }
    table_each (id, &counters->gpus) {
        struct counted_gpu *gpu = gpu_at(counters, id);

        if (gpu->helper.pid)
            set_problem(gpu->problem, "CUPTI did not answer the sampler in time");
        helper_kill(&gpu->helper, 0);
    }
}

const char *counters_problem(const struct counters *counters, uint32_t use)
{
    uint32_t id = *(const uint32_t *)table_value(&counters->uses, use);

    if (id != NO_ID)
        return gpu_at(counters, id)->problem;
    return table_count(&counters->gpus) == MOST_GPUS ? "too many GPUs are in use" : TOO_SOON;
}

void counters_free(struct counters *counters)
{
    table_free(&counters->processes);
    table_free(&counters->gpus);
    table_free(&counters->uses);
}
