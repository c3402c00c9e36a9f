#include "collector/hardware/nvml.h"

#include <math.h>

#include "collector/util/imports.h"
#include "collector/util/prefix.h"
#include "collector/util/table.h"
#include "common/nvml_abi.h"

#define SHORTEST_GPM_NS (100 * NS_PER_MS)
#define RETRY_NS (60 * NS_PER_S)
#define WITHOUT_GPM "SM, tensor and bandwidth use "

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define POINTER(name, parameters) int(*name) parameters;
#define IMPORT(name, parameters) {"nvml" #name, (void *)&nvml.name},

static struct {
    NVML_FUNCTIONS(POINTER)
    NVML_OPTIONAL_FUNCTIONS(POINTER)
    NVML_GPM_FUNCTIONS(POINTER)
    const char *(*ErrorString)(int error);
    bool is_ready, has_gpm, is_simulated;
    char problem[PROBLEM_BYTES]; /* why it is not ready */
    uint64_t retry_ns;
} nvml;

struct gpu {
    void *handle;
    void *board; /* the same, unless the GPU is a MIG instance; NULL until it is found */
    unsigned instance;
    bool has_gpm, has_sample;
    void *samples[2]; /* GPM's counters at the last reading, and room for the next */
    uint64_t read_ns;
};

static bool load(char problem[static PROBLEM_BYTES])
{
    static const struct import needed[] = {NVML_FUNCTIONS(IMPORT) IMPORT(ErrorString, )};
    static const struct import optional[] = {NVML_OPTIONAL_FUNCTIONS(IMPORT)};
    static const struct import gpm[] = {NVML_GPM_FUNCTIONS(IMPORT)};
    void *library = dlopen(secure_getenv("GPUTAP_NVML_PATH") ?: "libnvidia-ml.so.1", RTLD_NOW);

    if (!library)
        return set_problem(problem, "NVML cannot be loaded: %s", dlerror());

    const char *missing = imports_fill(library, needed, COUNT_OF(needed));
    if (missing)
        return set_problem(problem, "this NVML is too old: it has no %s", missing);
    imports_fill(library, optional, COUNT_OF(optional));
    nvml.has_gpm = !imports_fill(library, gpm, COUNT_OF(gpm));
    nvml.is_simulated = dlsym(library, "simulatedNvml");

    int error = nvml.Init_v2();
    return !error || set_problem(problem, "NVML cannot start (error %d)", error);
}

static bool is_ready(struct gpu_reading *reading)
{
    if (!nvml.is_ready && now_ns() >= nvml.retry_ns) {
        *nvml.problem = '\0';
        nvml.is_ready = load(nvml.problem);
        nvml.retry_ns = now_ns() + RETRY_NS;
    }
    return nvml.is_ready || set_problem(reading->problem, "%s", nvml.problem);
}

/* It is no problem that a GPU lacks a sensor, or that a MIG instance may not read its board's. */
static bool is_read(struct gpu_reading *reading, int error)
{
    if (error && error != NVML_E_UNSUPPORTED && error != NVML_E_DENIED)
        set_problem(reading->problem, "NVML fails: %s", nvml.ErrorString(error));
    return !error;
}

static bool find_gpu(struct gpu *gpu, struct gpu_reading *reading)
{
    struct nvml_gpm_support support = {.version = NVML_GPM_VERSION};
    int error = nvml.DeviceGetHandleByUUID(reading->key.uuid, &gpu->handle);
    void *board = gpu->handle;

    if (!error && has_prefix(reading->key.uuid, "MIG"))
        error = nvml.DeviceGetDeviceHandleFromMigDeviceHandle(gpu->handle, &board)
                    ?: nvml.DeviceGetGpuInstanceId(gpu->handle, &gpu->instance);
    if (error)
        return set_problem(reading->problem, "NVML cannot find the GPU: %s",
                           nvml.ErrorString(error));
    gpu->board = board;
    gpu->has_gpm = nvml.has_gpm && !nvml.GpmQueryDeviceSupport(board, &support) &&
                   support.is_supported && !nvml.GpmSampleAlloc(&gpu->samples[0]) &&
                   !nvml.GpmSampleAlloc(&gpu->samples[1]);
    return true;
}

static void read_power(void *board, struct gpu_reading *reading)
{
    double *figures = reading->state.figures;
    unsigned value;

    if (is_read(reading, nvml.DeviceGetPowerUsage(board, &value)))
        figures[GPU_POWER] = value / 1e3;
    if (is_read(reading, nvml.DeviceGetEnforcedPowerLimit(board, &value)))
        figures[GPU_POWER_LIMIT] = value / 1e3;
    if (is_read(reading, nvml.DeviceGetPowerManagementDefaultLimit(board, &value)))
        figures[GPU_DEFAULT_POWER_LIMIT] = value / 1e3;
    if (nvml.DeviceGetTemperature && !nvml.DeviceGetTemperature(board, NVML_GPU_SENSOR, &value))
        figures[GPU_TEMPERATURE] = value;
}

static void read_clocks(void *board, struct gpu_reading *reading)
{
    int (*get_reasons)(void *, __u64 *) =
        nvml.DeviceGetCurrentClocksEventReasons ?: nvml.DeviceGetCurrentClocksThrottleReasons;
    double *figures = reading->state.figures;
    unsigned value;
    __u64 reasons;

    if (is_read(reading, nvml.DeviceGetClockInfo(board, NVML_SM_CLOCK, &value)))
        figures[GPU_SM_CLOCK] = value * 1e6;
    if (get_reasons && is_read(reading, get_reasons(board, &reasons)))
        reading->state.reasons = reasons;
    if (is_read(reading, nvml.DeviceGetMaxClockInfo(board, NVML_SM_CLOCK, &value)))
        figures[GPU_MAX_SM_CLOCK] = value * 1e6;
    if (is_read(reading, nvml.DeviceGetClockInfo(board, NVML_MEMORY_CLOCK, &value)))
        figures[GPU_MEMORY_CLOCK] = value * 1e6;
}

static void read_use(const struct gpu *gpu, struct gpu_reading *reading)
{
    struct nvml_memory memory = {.version = NVML_MEMORY_VERSION};
    struct nvml_utilization rates;
    double *figures = reading->state.figures;

    if (is_read(reading, nvml.DeviceGetMemoryInfo_v2(gpu->handle, &memory))) {
        figures[GPU_MEMORY_USED] = (double)memory.used;
        figures[GPU_MEMORY_TOTAL] = (double)memory.total;
    }
    if (gpu->handle == gpu->board &&
        is_read(reading, nvml.DeviceGetUtilizationRates(gpu->handle, &rates))) {
        figures[GPU_BUSY] = rates.gpu / 100.0;
        figures[GPU_MEMORY_BUSY] = rates.memory / 100.0;
    }
}

/* It can fail while a process is ending, which leaves the GPU's own figures sound. */
static void read_processes(void *handle, struct gpu_reading *reading)
{
    struct nvml_process all[MOST_GPU_PROCESSES];
    unsigned count = COUNT_OF(all);
    int error = nvml.DeviceGetComputeRunningProcesses_v3(handle, &count, all);

    if (!error || error == NVML_E_TOO_MANY)
        reading->state.figures[GPU_PROCESSES] = count;
    for (size_t i = 0; !error && i < MIN(count, COUNT_OF(all)); i++) {
        if (all[i].bytes == NVML_UNKNOWN_BYTES)
            continue;
        reading->processes[reading->process_count].pid = all[i].pid;
        reading->processes[reading->process_count++].bytes = all[i].bytes;
    }
}

static int compare_samples(const struct gpu *gpu, double *figures)
{
    static const struct {
        unsigned id;
        enum gpu_figure figure;
    } wanted[] = {
        {NVML_GPM_SM, GPU_SM}, {NVML_GPM_TENSOR, GPU_TENSOR}, {NVML_GPM_BANDWIDTH, GPU_BANDWIDTH}};
    struct nvml_gpm_query query = {.version = NVML_GPM_VERSION,
                                   .count = COUNT_OF(wanted),
                                   .before = gpu->samples[0],
                                   .after = gpu->samples[1]};

    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        query.metrics[i].id = wanted[i].id;

    int error = nvml.GpmMetricsGet(&query);
    for (size_t i = 0; i < COUNT_OF(wanted) && !error; i++)
        if (!query.metrics[i].result && query.metrics[i].percent >= 0)
            figures[wanted[i].figure] = MIN(query.metrics[i].percent / 100, 1);
    return error;
}

/* GPM gives the means between two samples of its counters. */
static void read_gpm(struct gpu *gpu, struct gpu_reading *reading)
{
    void *sample = gpu->samples[1];
    int error = gpu->handle == gpu->board ? nvml.GpmSampleGet(gpu->board, sample)
                                          : nvml.GpmMigSampleGet(gpu->board, gpu->instance, sample);
    bool has_pair = gpu->has_sample && !error && reading->length_ns > SHORTEST_GPM_NS;

    gpu->has_sample = !error;
    if (has_pair)
        error = compare_samples(gpu, reading->state.figures);
    gpu->samples[1] = gpu->samples[0];
    gpu->samples[0] = sample;
    if (error)
        set_problem(reading->problem, WITHOUT_GPM "cannot be read: %s", nvml.ErrorString(error));
}

static void read_gpu(struct gpu *gpu, struct gpu_reading *reading)
{
    if (!is_ready(reading) ||
        !vendor_suits("NVML", nvml.is_simulated, reading->key.is_simulated, reading->problem) ||
        !(gpu->board || find_gpu(gpu, reading)))
        return;
    reading->end_ns = now_ns();
    reading->length_ns = gpu->read_ns ? reading->end_ns - gpu->read_ns : 0;
    gpu->read_ns = reading->end_ns;
    read_use(gpu, reading);
    read_power(gpu->board, reading);
    read_clocks(gpu->board, reading);
    read_processes(gpu->handle, reading);
    if (gpu->has_gpm)
        read_gpm(gpu, reading);
    else
        set_problem(reading->problem,
                    WITHOUT_GPM "need NVML's GPM, which only some GPUs have, from Hopper on");
}

static void answer_requests(void)
{
    struct table gpus = {.value_size = sizeof(struct gpu)};
    struct gpu_reading reading;
    struct gpu_key key;

    vendor_helper_begin();
    while (packet_receive(HELPER_SOCKET, &key, sizeof key, NULL, 0) == sizeof key) {
        reading_init(&reading, key);
        read_gpu(table_get(&gpus, &key, sizeof key), &reading);
        if (packet_send(HELPER_SOCKET, &reading, sizeof reading, -1, 0))
            break;
    }
    table_free(&gpus);
}

HELPER_MAIN(NVML_HELPER, answer_requests)
