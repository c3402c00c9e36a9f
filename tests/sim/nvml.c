/*
 * A simulated NVML. Each of the simulated driver's GPUs is in a state of its own, so a test picks
 * one with CUDA_VISIBLE_DEVICES.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base.h"
#include "common/nvml_abi.h"

#define DECLARE(name, parameters) int nvml##name parameters;
NVML_FUNCTIONS(DECLARE)
NVML_OPTIONAL_FUNCTIONS(DECLARE)
NVML_GPM_FUNCTIONS(DECLARE)
const char *nvmlErrorString(int error);
void simulatedNvml(void);

/* The collector looks for this name. */
void simulatedNvml(void)
{
}

enum {
    E_ARGUMENT = 2,
    E_LOST = 15,
    SOUND_READINGS = 2, /* before a GPU's fault shows */
    INSTANCE_ID = 3,
};

struct gpu {
    unsigned megahertz, limit_watts, celsius;
    __u64 reasons;
    enum {
        SOUND,
        LACKS_GPM,
        FAILS,
        HANGS,
        CRASHES
    } fault;
    unsigned readings;
};

static struct gpu gpus[] = {
    {1500, 700, 70, NVML_REASON_POWER_CAP, SOUND, 0}, /* healthy, under full load */
    {1000, 700, 91, NVML_REASON_HOT | NVML_REASON_HARDWARE, SOUND, 0},
    {1500, 400, 60, NVML_REASON_POWER_CAP, SOUND, 0},
    {2000, 700, 60, 0, LACKS_GPM, 0},
    {2000, 700, 60, 0, FAILS, 0},
    {2000, 700, 60, 0, HANGS, 0},
    {2000, 700, 60, 0, CRASHES, 0},
};
static struct gpu instances[COUNT_OF(gpus)]; /* only their addresses matter */

struct sample {
    uint64_t time_ns;
    bool is_of_instance;
};

static bool is_instance(const struct gpu *gpu)
{
    return !gpu->megahertz;
}

static int state_of(const struct gpu *gpu)
{
    if (gpu->readings <= SOUND_READINGS)
        return 0;
    while (gpu->fault == HANGS)
        pause();
    if (gpu->fault == CRASHES)
        abort();
    return gpu->fault == FAILS ? E_LOST : 0;
}

/* For what only a whole GPU can tell. */
static int give(const struct gpu *gpu, unsigned *to, unsigned value)
{
    *to = value;
    return is_instance(gpu) ? E_ARGUMENT : state_of(gpu);
}

const char *nvmlErrorString(int error)
{
    return error == E_LOST ? "GPU is lost" : error == NVML_E_NO_SUCH_GPU ? "Not Found" : "Invalid";
}

int nvmlInit_v2(void)
{
    fputs("a message that must not reach the user\n", stderr);
    return 0;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, void **gpu)
{
    size_t number = strtoul(strrchr(uuid, '-') + 1, NULL, 16);

    if (number >= COUNT_OF(gpus))
        return NVML_E_NO_SUCH_GPU;
    *gpu = *uuid == 'M' ? &instances[number] : &gpus[number];
    return 0;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(void *instance, void **gpu)
{
    *gpu = &gpus[(struct gpu *)instance - instances];
    return 0;
}

int nvmlDeviceGetGpuInstanceId(void *instance, unsigned *id)
{
    *id = INSTANCE_ID;
    return is_instance(instance) ? 0 : E_ARGUMENT;
}

int nvmlDeviceGetMemoryInfo_v2(void *gpu, struct nvml_memory *memory)
{
    ((struct gpu *)gpu)->readings++;
    memory->total = is_instance(gpu) ? 10000000000 : 80000000000;
    memory->used = memory->total / 4;
    return memory->version == NVML_MEMORY_VERSION ? state_of(gpu) : E_ARGUMENT;
}

int nvmlDeviceGetUtilizationRates(void *gpu, struct nvml_utilization *rates)
{
    rates->memory = 40;
    return give(gpu, &rates->gpu, 100);
}

static bool is_gputaps(unsigned pid)
{
    char text[64];

    snprintf(text, sizeof text, "/proc/%u/comm", pid);

    FILE *file = fopen(text, "re");
    bool is_other = file && fgets(text, sizeof text, file) && strncmp(text, "gputap", 6) != 0;
    if (file)
        fclose(file);
    return !is_other;
}

/* The collector's command has 2 GB on GPU 0. */
int nvmlDeviceGetComputeRunningProcesses_v3(void *gpu, unsigned *count, struct nvml_process *all)
{
    char text[512];
    unsigned room = *count, pid;

    *count = 0;
    snprintf(text, sizeof text, "/proc/%d/task/%d/children", getppid(), getppid());

    FILE *file = gpu == &gpus[0] ? fopen(text, "re") : NULL;
    if (file && fgets(text, sizeof text, file))
        for (char *at = text; *count < room && (pid = (unsigned)strtoul(at, &at, 10));)
            if (!is_gputaps(pid))
                all[(*count)++] = (struct nvml_process){.pid = pid, .bytes = 2000000000};
    if (file)
        fclose(file);
    return state_of(gpu);
}

int nvmlDeviceGetPowerUsage(void *gpu, unsigned *milliwatts)
{
    return give(gpu, milliwatts, 1000 * ((struct gpu *)gpu)->limit_watts - 10000);
}

int nvmlDeviceGetEnforcedPowerLimit(void *gpu, unsigned *milliwatts)
{
    return give(gpu, milliwatts, 1000 * ((struct gpu *)gpu)->limit_watts);
}

int nvmlDeviceGetPowerManagementDefaultLimit(void *gpu, unsigned *milliwatts)
{
    return give(gpu, milliwatts, 700000);
}

int nvmlDeviceGetClockInfo(void *gpu, int clock, unsigned *megahertz)
{
    return give(gpu, megahertz, clock == NVML_SM_CLOCK ? ((struct gpu *)gpu)->megahertz : 2600);
}

int nvmlDeviceGetMaxClockInfo(void *gpu, int clock, unsigned *megahertz)
{
    return give(gpu, megahertz, clock == NVML_SM_CLOCK ? 2000 : 2600);
}

int nvmlDeviceGetTemperature(void *gpu, int sensor, unsigned *celsius)
{
    return sensor ? E_ARGUMENT : give(gpu, celsius, ((struct gpu *)gpu)->celsius);
}

int nvmlDeviceGetCurrentClocksEventReasons(void *gpu, __u64 *reasons)
{
    *reasons = ((struct gpu *)gpu)->reasons;
    return is_instance(gpu) ? E_ARGUMENT : state_of(gpu);
}

int nvmlGpmQueryDeviceSupport(void *gpu, struct nvml_gpm_support *support)
{
    return give(gpu, &support->is_supported, ((struct gpu *)gpu)->fault != LACKS_GPM);
}

int nvmlGpmSampleAlloc(void **sample)
{
    *sample = calloc(1, sizeof(struct sample));
    return 0;
}

int nvmlGpmSampleGet(void *gpu, void *sample)
{
    *(struct sample *)sample = (struct sample){now_ns(), false};
    return is_instance(gpu) ? E_ARGUMENT : state_of(gpu);
}

int nvmlGpmMigSampleGet(void *gpu, unsigned instance, void *sample)
{
    *(struct sample *)sample = (struct sample){now_ns(), true};
    return is_instance(gpu) || instance != INSTANCE_ID ? E_ARGUMENT : state_of(gpu);
}

int nvmlGpmMetricsGet(struct nvml_gpm_query *query)
{
    const struct sample *before = query->before, *after = query->after;

    if (query->version != NVML_GPM_VERSION || !before->time_ns || after->time_ns <= before->time_ns)
        return E_ARGUMENT;
    for (struct nvml_gpm_metric *each = query->metrics; each < query->metrics + query->count;
         each++) {
        each->result = 0;
        each->percent = each->id == NVML_GPM_SM ? 95 : each->id == NVML_GPM_TENSOR ? 80 : 24;
        each->percent /= after->is_of_instance ? 2 : 1;
    }
    return 0;
}
