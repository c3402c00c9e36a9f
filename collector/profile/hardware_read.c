#include "collector/profile/hardware_read.h"

#include <math.h>

#include "collector/profile/numbering.h"

enum {
    MOST_GPUS = 1 << 17 /* more are taken as damage */
};

/* Reads the two fields that name a GPU, and finds or adds it. NULL if they are malformed. */
static struct profiled_gpu *field_gpu(struct profile *profile, struct fields *fields)
{
    struct hardware *hardware = &profile->hardware;
    const char *uuid = profile_text(profile, field_string(profile, fields));
    struct gpu_key key = gpu_key_named(uuid, field_number(fields) & 1);

    fields->malformed |= table_count(&hardware->gpus) >= MOST_GPUS;
    if (!table_count(&hardware->gpus))
        hardware->origin_unix_ns = profile->reading.started_unix_ns;
    return fields->malformed ? NULL : table_get(&hardware->gpus, &key, sizeof key);
}

static struct gpu_state field_state(struct fields *fields)
{
    struct gpu_state state = {.reasons = field_number(fields) - 1};
    struct fields list = field_bytes(fields);

    for (int i = 0; i < GPU_FIGURES; i++) {
        uint64_t number = field_number(&list);
        state.figures[i] = number ? (double)(number - 1) * gpu_figure_types[i].step : NAN;
    }
    fields->malformed |= list.malformed;
    return state;
}

/* It has no readings if the state has no figure. */
static struct gpu_sums sums_of(const struct gpu_state *state, double ns)
{
    struct gpu_sums sums = {.ns = ns, .busy_ns = ns * busy_share_of(state)};
    enum clock_cause cause = clock_cause_of(state);
    double lost = lost_clock_of(state);

    for (int i = 0; i < GPU_FIGURES; i++) {
        if (isnan(state->figures[i]))
            continue;
        sums.readings = 1;
        sums.known_ns[i] = ns;
        sums.figures[i] = ns * state->figures[i];
        sums.peaks[i] = state->figures[i];
    }
    sums.reasons_known_ns = state->reasons == UNKNOWN_REASONS ? 0 : ns;
    if (cause == NO_CAUSE)
        return sums;
    sums.lowered_ns[cause] = ns;
    sums.lost_ns[cause] = lost * sums.busy_ns;
    sums.throttled_ns = lost > 0 ? sums.busy_ns : 0;
    sums.throttled_readings = sums.throttled_ns > 0;
    return sums;
}

/* Clocks and power are of a reading's last moment, so that decides whether a filter keeps it. */
void hardware_read_reading(struct profile *profile, struct fields *fields)
{
    struct profiled_gpu *gpu = field_gpu(profile, fields);
    uint64_t end_ns = field_number(fields), length_ns = field_number(fields);
    uint32_t problem = field_string(profile, fields);
    struct gpu_state state = field_state(fields);

    fields->malformed |= end_ns > FARTHEST_NS || length_ns > end_ns;
    if (!gpu || fields->malformed)
        return;
    if (gpu->is_of_last_period) {
        gpu->stretches.count = gpu->problem = 0;
        gpu->is_of_last_period = false;
    }

    struct span span = {(int64_t)end_ns - (int64_t)MAX(length_ns, 1), (int64_t)end_ns};
    struct gpu_stretch stretch = {
        hardware_span(&profile->hardware, profile->reading.started_unix_ns, span),
        sums_of(&state, span_length(span))};
    bool is_kept = filter_share_of(profile->filter, end_ns, 0) > 0;

    if (is_kept && stretch.sums.readings)
        gpu_add_stretch(gpu, &stretch);
    if (problem && (is_kept || !gpu->stretches.count))
        gpu->problem = problem;
}

void hardware_read_memory(struct profile *profile, struct fields *fields)
{
    uint32_t process = field_process(profile, fields), device = (uint32_t)field_number(fields);
    uint64_t time_ns = field_number(fields);
    double bytes = (double)field_number(fields);
    uint32_t key[] = {process, device};

    if (fields->malformed || !filter_share_of(profile->filter, time_ns, 0))
        return;

    double *peak = table_get(&profile->hardware.memories, key, sizeof key);
    *peak = MAX(*peak, bytes);
}

void hardware_read_samples(struct profile *profile, struct fields *fields)
{
    struct profiled_gpu *gpu = field_gpu(profile, fields);
    uint64_t width = field_number(fields), unix_ns = 0;
    struct fields list = field_bytes(fields);

    fields->malformed |= width < COUNTED_FIGURES || width > UINT8_MAX;
    while (gpu && fields_left(&list) && !fields->malformed) {
        struct gpu_sample sample = {0};
        uint64_t gap = field_number(&list);

        unix_ns += gap & 1 ? ~(gap >> 1) : gap >> 1;
        sample.span.start = hardware_time(&profile->hardware, unix_ns);
        unix_ns += field_number(&list);
        sample.span.end = hardware_time(&profile->hardware, unix_ns);
        for (size_t i = 0; i < width; i++) {
            uint64_t figure = field_number(&list);
            if (i < COUNTED_FIGURES)
                sample.figures[i] = (uint16_t)MIN(figure, COUNTED_WHOLE);
        }
        fields->malformed = list.malformed;
        profile->hardware.has_counters = true;
        vec_push(&gpu->samples, sample);
    }
}

void hardware_read_counted(struct profile *profile, struct fields *fields)
{
    uint32_t process = field_process(profile, fields), device = (uint32_t)field_number(fields);
    uint32_t key[] = {process, device}, problem = field_string(profile, fields);

    if (fields->malformed)
        return;
    profile->hardware.has_counters = true;
    *(uint32_t *)table_get(&profile->hardware.counted, key, sizeof key) = problem;
}

const struct profiled_gpu *hardware_gpu_of(const struct profile *profile, uint32_t process,
                                           uint32_t device)
{
    const struct device_fields *fields = profile_device(profile, process, device);

    if (!fields)
        return NULL;

    struct gpu_key key = gpu_key_named(profile_text(profile, fields->uuid),
                                       profile->processes.at[process].flags & GPUTAP_SIMULATED);
    uint32_t id = table_find(&profile->hardware.gpus, &key, sizeof key);
    return id == NO_ID ? NULL : table_value(&profile->hardware.gpus, id);
}

double hardware_peak_bytes(const struct profile *profile, uint32_t process, uint32_t device)
{
    const struct table *memories = &profile->hardware.memories;
    uint32_t key[] = {process, device}, id = table_find(memories, key, sizeof key);

    return id == NO_ID ? NAN : *(const double *)table_value(memories, id);
}
