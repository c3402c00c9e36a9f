/*
 * The simulated CUPTI's PM sampling. It does not see kernels: each GPU gives the same values all
 * the time, or has a fault, so a test picks one with CUDA_VISIBLE_DEVICES.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base.h"
#include "common/cupti_abi.h"
#include "common/cupti_pm_abi.h"

#define DECLARE(name, parameters) int cupti##name(struct parameters *);
CUPTI_PM_FUNCTIONS(DECLARE)

enum gpu {
    COMPUTING,
    STREAMING,
    OVERFLOWING, /* and bound by neither */
    DENIED,
    HANGING,
    CRASHING,
    ON_ANOTHER_CLOCK,
    TURING,
};

enum {
    IMAGE_BYTES = 64
};

static struct {
    enum gpu gpu;
    bool is_initialized, is_configured;
    uint64_t interval_ns, next_ns, stop_ns;
    size_t most_samples, decodes;
} pm;

/* A data image. */
struct data {
    uint64_t start_ns, count;
    bool is_clear;
};

static int check(bool is_right)
{
    return is_right ? 0 : CUPTI_E_INVALID_PARAMETER;
}

int cuptiProfilerInitialize(struct cupti_pm_call *call)
{
    pm.is_initialized = true;
    return check(call->size == sizeof *call);
}

int cuptiDeviceGetChipName(struct cupti_pm_chip *chip)
{
    pm.gpu = (enum gpu)chip->device;
    chip->name = pm.gpu == TURING ? "TU104" : "GH100";
    return pm.is_initialized ? 0 : CUPTI_E_NOT_INITIALIZED;
}

int cuptiPmSamplingGetCounterAvailability(struct cupti_pm_availability *counters)
{
    counters->size = IMAGE_BYTES;
    return pm.gpu == DENIED ? CUPTI_E_PRIVILEGES : 0;
}

int cuptiProfilerHostInitialize(struct cupti_pm_new_host *made)
{
    made->host = &pm;
    return check(made->profiler == CUPTI_PM_PROFILER && made->availability);
}

int cuptiProfilerHostDeinitialize(struct cupti_pm_object *host)
{
    return check(host->object == &pm);
}

int cuptiProfilerHostConfigAddMetrics(struct cupti_pm_add_metrics *add)
{
    return check(pm.gpu != TURING && !strstr(add->names[add->count - 1], "_fma_"));
}

int cuptiProfilerHostGetConfigImageSize(struct cupti_pm_image_size *size)
{
    size->size = IMAGE_BYTES;
    return 0;
}

int cuptiProfilerHostGetConfigImage(struct cupti_pm_fill_image *fill)
{
    memset(fill->bytes, 1, IMAGE_BYTES);
    return 0;
}

int cuptiProfilerHostGetNumOfPasses(struct cupti_pm_passes *passes)
{
    passes->passes = *passes->bytes;
    return 0;
}

int cuptiPmSamplingEnable(struct cupti_pm_enable *enable)
{
    enable->sampler = &pm;
    return check(enable->device == pm.gpu);
}

int cuptiPmSamplingSetConfig(struct cupti_pm_configure *settings)
{
    pm.is_configured = settings->sampler == &pm && settings->trigger == CUPTI_PM_EVERY_NS;
    pm.interval_ns = settings->interval;
    return check(pm.is_configured);
}

int cuptiPmSamplingGetCounterDataSize(struct cupti_pm_data_size *size)
{
    pm.most_samples = size->most_samples;
    size->size = sizeof(struct data);
    return 0;
}

int cuptiPmSamplingCounterDataImageInitialize(struct cupti_pm_fill_image *fill)
{
    *(struct data *)fill->bytes = (struct data){.is_clear = true};
    return 0;
}

static uint64_t sample_clock(void)
{
    return clock_ns(pm.gpu == ON_ANOTHER_CLOCK ? CLOCK_MONOTONIC : CLOCK_REALTIME);
}

int cuptiPmSamplingStart(struct cupti_pm_object *sampler)
{
    pm.next_ns = sample_clock();
    return check(sampler->object == &pm && pm.is_configured);
}

int cuptiPmSamplingDecodeData(struct cupti_pm_decode *decode)
{
    struct data *data = (struct data *)decode->data.bytes;
    uint64_t ready = ((pm.stop_ns ?: sample_clock()) - pm.next_ns) / pm.interval_ns;

    if (!data->is_clear || decode->call.size != CUPTI_PM_DECODE_SIZE)
        return CUPTI_E_INVALID_PARAMETER;
    if (pm.gpu == CRASHING)
        abort();
    *data = (struct data){pm.next_ns, MIN(ready, pm.most_samples), false};
    pm.next_ns += data->count * pm.interval_ns;
    decode->stop_reason = ready > data->count ? CUPTI_PM_IMAGE_FULL : 0;
    decode->has_overflowed = pm.decodes++ % 2 == 0 && pm.gpu == OVERFLOWING;
    data->count *= !decode->has_overflowed;
    return decode->has_overflowed ? CUPTI_E_NO_MEMORY : 0;
}

int cuptiPmSamplingGetCounterDataInfo(struct cupti_pm_count *count)
{
    count->completed = ((const struct data *)count->data.bytes)->count;
    return 0;
}

int cuptiPmSamplingCounterDataGetSampleInfo(struct cupti_pm_times *times)
{
    const struct data *data = (const struct data *)times->data.bytes;

    times->start = data->start_ns + times->index * pm.interval_ns;
    times->end = times->start + pm.interval_ns;
    return check(times->index < data->count);
}

int cuptiProfilerHostEvaluateToGpuValues(struct cupti_pm_evaluate *evaluate)
{
    for (size_t i = 0; i < evaluate->count; i++) {
        const char *name = evaluate->names[i];

        if (strstr(name, "tensor"))
            evaluate->values[i] = pm.gpu == COMPUTING ? 90 : 0;
        else if (strstr(name, "dram"))
            evaluate->values[i] = pm.gpu == STREAMING ? 85 : 20;
        else if (strstr(name, "inst_executed"))
            evaluate->values[i] = strstr(name, "_alu_") ? 15 : 10;
        else
            evaluate->values[i] = 101;
    }
    return 0;
}

int cuptiPmSamplingStop(struct cupti_pm_object *sampler)
{
    while (pm.gpu == HANGING)
        pause();
    pm.stop_ns = sample_clock();
    return check(sampler->object == &pm);
}

int cuptiPmSamplingDisable(struct cupti_pm_object *sampler)
{
    return check(sampler->object == &pm);
}
