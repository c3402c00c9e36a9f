#include "collector/hardware/pm_sampler.h"

#include <inttypes.h>
#include <poll.h>

#include "collector/hardware/pm_plan.h"
#include "collector/util/vec.h"
#include "common/cupti_abi.h"

#define INTERVAL_NS 50000
#define INTERVAL_CYCLES 65536 /* about as long, for a GPU that cannot go by the time */
#define BUFFER_BYTES ((size_t)512 << 20)
#define LONGEST_SAMPLE_NS (10 * NS_PER_MS)
#define BEHIND_NS (500 * NS_PER_MS)
#define WRONG_CLOCK_NS (600 * NS_PER_S)

enum {
    REST_MS = 20
};

struct sampler {
    struct pm_library pm;
    struct pm_plan plan;
    size_t device;
    void *object;
    struct cupti_image data;
    uint64_t sent, senseless; /* samples */
    uint64_t senseless_start; /* of the latest such, to help tell why */
    double senseless_values[MOST_METRICS];
};

static bool make_plan(struct sampler *sampler, const char *chip)
{
    struct pm_library *pm = &sampler->pm;
    struct cupti_pm_availability counters = {PM_HEAD(cupti_pm_availability),
                                             .device = sampler->device};

    if (!PM_CALL(pm, PmSamplingGetCounterAvailability, &counters))
        return false;
    counters.bytes = allocate(counters.size, 1); /* CUPTI may keep it, so it stays */
    return PM_CALL(pm, PmSamplingGetCounterAvailability, &counters) &&
           pm_plan_make(&sampler->plan, pm, chip, counters.bytes);
}

static bool configure(struct sampler *sampler, const char *chip)
{
    struct pm_library *pm = &sampler->pm;
    struct cupti_pm_enable enable = {PM_HEAD(cupti_pm_enable), .device = sampler->device};
    bool has_timer = strcmp(chip, "GA100") != 0;

    if (!PM_CALL(pm, PmSamplingEnable, &enable))
        return false;
    sampler->object = enable.sampler;

    struct cupti_pm_configure settings = {
        PM_HEAD(cupti_pm_configure),
        .sampler = sampler->object,
        .size = sampler->plan.configuration.size,
        .bytes = sampler->plan.configuration.bytes,
        .buffer_bytes = BUFFER_BYTES,
        .interval = has_timer ? INTERVAL_NS : INTERVAL_CYCLES,
        .trigger = has_timer ? CUPTI_PM_EVERY_NS : CUPTI_PM_EVERY_CYCLES,
        .when_full = CUPTI_PM_KEEP_LATEST,
    };
    struct cupti_pm_data_size size = {PM_HEAD(cupti_pm_data_size), .sampler = sampler->object,
                                      .names = sampler->plan.names, .count = sampler->plan.count,
                                      .most_samples = BATCH_SAMPLES};
    if (!PM_CALL(pm, PmSamplingSetConfig, &settings) ||
        !PM_CALL(pm, PmSamplingGetCounterDataSize, &size))
        return false;
    sampler->data = (struct cupti_image){allocate(size.size, 1), size.size};
    return true;
}

static bool clear_data(struct sampler *sampler)
{
    struct cupti_pm_fill_image fill = {PM_HEAD(cupti_pm_fill_image), .object = sampler->object,
                                       .size = sampler->data.size, .bytes = sampler->data.bytes};

    return PM_CALL(&sampler->pm, PmSamplingCounterDataImageInitialize, &fill);
}

static bool prepare(struct sampler *sampler, const struct pm_request *request)
{
    struct pm_library *pm = &sampler->pm;
    struct cupti_pm_chip chip = {PM_HEAD(cupti_pm_chip)};

    if (!pm_open(pm, request->cupti, request->gpu, &sampler->device))
        return false;
    chip.device = sampler->device;
    return PM_CALL(pm, ProfilerInitialize, &(struct cupti_pm_call){.size = sizeof chip.call}) &&
           PM_CALL(pm, DeviceGetChipName, &chip) && make_plan(sampler, chip.name) &&
           configure(sampler, chip.name) && clear_data(sampler);
}

/*
 * Adds the sample to the batch, unless it makes no sense. Working out its values is what takes
 * time, so old samples are skipped until the helper has caught up.
 */
static bool take_sample(struct sampler *sampler, size_t index, uint64_t now, struct pm_batch *batch)
{
    double values[MOST_METRICS] = {0};
    struct counter_sample *sample = &batch->samples[batch->count];
    struct cupti_pm_times times = {PM_HEAD(cupti_pm_times), .sampler = sampler->object,
                                   .data = sampler->data, .index = index};
    struct cupti_pm_evaluate evaluate = {PM_HEAD(cupti_pm_evaluate),
                                         .host = sampler->plan.host,
                                         .data = sampler->data,
                                         .index = index,
                                         .names = sampler->plan.names,
                                         .count = sampler->plan.count,
                                         .values = values};

    if (!PM_CALL(&sampler->pm, PmSamplingCounterDataGetSampleInfo, &times))
        return false;

    bool has_time = times.end > times.start && times.end - times.start <= LONGEST_SAMPLE_NS &&
                    times.end - (now - WRONG_CLOCK_NS) < 2 * WRONG_CLOCK_NS;
    if (has_time && times.end + BEHIND_NS < now)
        return true;
    if (has_time && !PM_CALL(&sampler->pm, ProfilerHostEvaluateToGpuValues, &evaluate))
        return false;
    *sample = (struct counter_sample){times.start, (uint32_t)(times.end - times.start), {0}};
    if (has_time && pm_plan_figures(&sampler->plan, values, sample->figures)) {
        batch->count++;
    } else {
        sampler->senseless++;
        sampler->senseless_start = times.start;
        memcpy(sampler->senseless_values, values, sizeof values);
    }
    return true;
}

/* Sends what one data image can hold. An overflow only leaves a hole, which readers allow for. */
static bool send_batch(struct sampler *sampler, bool *has_more)
{
    struct pm_library *pm = &sampler->pm;
    struct cupti_pm_decode decode = {
        .call.size = CUPTI_PM_DECODE_SIZE, .sampler = sampler->object, .data = sampler->data};
    struct cupti_pm_count count = {PM_HEAD(cupti_pm_count), .data = sampler->data};
    struct pm_batch batch = {0};
    int result = pm->PmSamplingDecodeData(&decode);
    uint64_t now = clock_ns(CLOCK_REALTIME);

    if (!pm_succeeded(pm, "cuptiPmSamplingDecodeData", result == CUPTI_E_NO_MEMORY ? 0 : result) ||
        !PM_CALL(pm, PmSamplingGetCounterDataInfo, &count))
        return false;
    for (size_t i = 0; i < MIN(count.completed, BATCH_SAMPLES); i++)
        if (!take_sample(sampler, i, now, &batch))
            return false;
    *has_more = decode.stop_reason == CUPTI_PM_IMAGE_FULL;
    sampler->sent += batch.count;
    return clear_data(sampler) &&
           (!batch.count || !packet_send(HELPER_SOCKET, &batch, sizeof batch, -1, 0));
}

static bool is_told_to_stop(int wait_ms)
{
    return poll(&(struct pollfd){HELPER_SOCKET, POLLIN, 0}, 1, wait_ms) > 0;
}

static void sample(struct sampler *sampler)
{
    struct pm_library *pm = &sampler->pm;
    struct cupti_pm_object object = {PM_HEAD(cupti_pm_object), .object = sampler->object};
    bool has_more = false, is_sound = true;

    if (is_told_to_stop(0) || !PM_CALL(pm, PmSamplingStart, &object))
        return;
    while (is_sound && !is_told_to_stop(has_more ? 0 : REST_MS))
        is_sound =
            send_batch(sampler, &has_more) && sampler->senseless < sampler->sent + BATCH_SAMPLES;
    is_sound &= PM_CALL(pm, PmSamplingStop, &object);
    for (has_more = true; is_sound && has_more;)
        is_sound = send_batch(sampler, &has_more);
}

static void check_sense(struct sampler *sampler)
{
    const double *values = sampler->senseless_values;

    if (sampler->senseless > sampler->sent + 1) /* the first sample may lack its start */
        set_problem(sampler->pm.problem,
                    "CUPTI's samples make no sense: one began at %" PRIu64
                    " ns of Unix time, with %g%% SM, %g%% tensor and %g%% bandwidth use",
                    sampler->senseless_start, values[COUNTED_SM], values[COUNTED_TENSOR],
                    values[COUNTED_BANDWIDTH]);
}

static void serve_request(void)
{
    static struct sampler sampler;
    struct pm_request request;
    struct pm_batch last = {0};

    vendor_helper_begin();
    if (packet_receive(HELPER_SOCKET, &request, sizeof request, NULL, 0) != sizeof request)
        return;
    if (prepare(&sampler, &request))
        sample(&sampler);
    check_sense(&sampler);
    if (sampler.object)
        sampler.pm.PmSamplingDisable(
            &(struct cupti_pm_object){PM_HEAD(cupti_pm_object), .object = sampler.object});
    memcpy(last.problem, sampler.pm.problem, sizeof last.problem);
    packet_send(HELPER_SOCKET, &last, sizeof last, -1, 0);
}

HELPER_MAIN(PM_HELPER, serve_request)
