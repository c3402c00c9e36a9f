#include "collector/profile/reader.h"

#include "collector/profile/census.h"
#include "collector/profile/collective.h"
#include "collector/profile/grouping.h"
#include "collector/profile/hardware_read.h"
#include "collector/profile/loop_calls.h"
#include "collector/profile/loop_read.h"
#include "collector/profile/measure.h"
#include "collector/profile/meetings.h"
#include "collector/profile/memory_read.h"
#include "collector/profile/numbering.h"
#include "collector/profile/pauses_read.h"
#include "collector/profile/pc_profile.h"
#include "collector/profile/process.h"
#include "collector/profile/stacks.h"
#include "collector/profile/tally.h"
#include "collector/profile/timeline_link.h"
#include "collector/profile/timeline_read.h"
#include "collector/profile/window.h"

static void read_string(struct profile *profile, struct fields *fields)
{
    struct fields text = field_bytes(fields);
    uint32_t id = table_intern(&profile->strings, text.at, (size_t)(text.end - text.at));

    vec_push(&profile->reading.strings, id);
}

/* The id for a process that this recording has not had before: the next, unless it continues. */
static uint32_t id_of_newcomer(const struct profile *profile, uint32_t pid)
{
    const struct reading *reading = &profile->reading;

    for (uint32_t id = reading->first_process; reading->continues && id-- > 0;) {
        const struct profiled_process *earlier = &profile->processes.at[id];

        if (earlier->pid == pid && earlier->file != reading->file && !has_exited(earlier))
            return id;
    }
    return (uint32_t)profile->processes.count;
}

/* A process's record comes again whenever something about it changes. */
static void read_process(struct profile *profile, struct fields *fields)
{
    struct reading *reading = &profile->reading;
    uint64_t number = field_number(fields);
    uint32_t pid = (uint32_t)field_number(fields);

    if (number == reading->processes.count && !fields->malformed)
        vec_push(&reading->processes, id_of_newcomer(profile, pid));

    uint32_t id = process_id(profile, number, &fields->malformed);
    bool is_new = id == profile->processes.count;
    if (fields->malformed)
        return;
    if (is_new)
        vec_push(&profile->processes,
                 (struct profiled_process){.rank = NO_ID,
                                           .started_unix_ns = reading->started_unix_ns,
                                           .window = reading->window});

    struct profiled_process *process = &profile->processes.at[id];
    process->pid = pid;
    process->file = reading->file;
    process->flags = (uint32_t)field_number(fields);
    process->cupti_version = (uint32_t)field_number(fields);
    process->name = field_string(profile, fields);
    process->off_reason = field_string(profile, fields);
    process->pc_problem = field_string(profile, fields);
    process->note = field_string(profile, fields);
    process->coarse_note = field_string(profile, fields);
    process->leaked_bytes = field_number(fields);
    process->leak_limit_bytes = field_number(fields);
    process->kept |=
        filter_keeps_process(profile->filter, process->pid, profile_text(profile, process->name));
    if (is_new)
        process_begin(profile, id);
}

static void read_device(struct profile *profile, struct fields *fields)
{
    struct device_fields device;

    field_words(fields, &device, sizeof device);
    device.process = process_id(profile, device.process, &fields->malformed);
    device.name = string_id(profile, device.name, &fields->malformed);
    device.uuid = string_id(profile, device.uuid, &fields->malformed);
    if (!fields->malformed)
        *(struct device_fields *)table_get(&profile->devices, &device, 2 * sizeof(uint32_t)) =
            device;
}

static void read_partition(struct profile *profile, struct fields *fields)
{
    struct partition_fields partition;
    bool is_of_no_process = false;

    field_words(fields, &partition, sizeof partition);
    partition.process = process_id(profile, partition.process, &is_of_no_process);
    if (!fields->malformed && !is_of_no_process)
        *(uint32_t *)table_get(&profile->partitions, &partition, 2 * sizeof(uint32_t)) =
            partition.multiprocessors;
}

static void read_label(struct profile *profile, struct fields *fields)
{
    uint32_t id = field_process(profile, fields);
    uint32_t name = field_string(profile, fields), value = field_string(profile, fields);

    if (!fields->malformed)
        process_add_label(profile, id, (struct process_label){name, value});
}

static void read_site(struct profile *profile, struct fields *fields)
{
    struct stratum stratum = {.total_cell = NO_ID};

    field_words(fields, &stratum.site, sizeof stratum.site);
    stratum.site.process = process_id(profile, stratum.site.process, &fields->malformed);
    stratum.site.name = string_id(profile, stratum.site.name, &fields->malformed);
    if (fields->malformed)
        return;

    uint32_t id = (uint32_t)profile->strata.count;
    if (profile->reading.continues)
        id = shared_id(profile, &profile->known_sites, &stratum.site, sizeof stratum.site, id);
    vec_push(&profile->reading.sites, id);
    if (id == profile->strata.count)
        vec_push(&profile->strata, stratum);
}

static void read_variant(struct profile *profile, struct fields *fields)
{
    struct variant variant = {0};

    field_words(fields, &variant.fields, sizeof variant.fields);
    variant.fields.name = string_id(profile, variant.fields.name, &fields->malformed);
    if (fields->malformed)
        return;

    uint32_t id = shared_id(profile, &profile->known_variants, &variant.fields,
                            sizeof variant.fields, profile->variants.count);
    vec_push(&profile->reading.variants, id);
    if (id < profile->variants.count)
        return;
    variant.name_kept = pattern_matches(&profile->filter->kernel,
                                        profile_kernel_name(profile, variant.fields.name));
    variant.is_whole_graph =
        strcmp(profile_text(profile, variant.fields.name), GPUTAP_WHOLE_GRAPH) == 0;
    variant.collective = collective_kind(profile, variant.fields.name);
    vec_push(&profile->variants, variant);
}

static void read_amount(struct profile *profile, struct fields *fields, struct table *table)
{
    uint32_t process = field_process(profile, fields);
    const char *name = profile_text(profile, field_string(profile, fields));
    uint64_t amount = field_number(fields);

    if (!fields->malformed && profile->processes.at[process].kept)
        *(uint64_t *)table_get(table, name, strlen(name)) += amount;
}

static void read_missed(struct profile *profile, struct fields *fields)
{
    uint32_t pid = (uint32_t)field_number(fields), name = field_string(profile, fields);

    if (!fields->malformed &&
        filter_keeps_process(profile->filter, pid, profile_text(profile, name)))
        vec_push(&profile->missed, (struct unseen_process){pid, name});
}

/* Among a job's commands, the first that failed speaks for all. */
static void read_exit(struct profile *profile, struct fields *fields)
{
    if (profile->exit.code)
        return;
    profile->exit.is_known = true;
    profile->exit.code = (uint32_t)field_number(fields);
    profile->exit.signal = (uint32_t)field_number(fields);
}

static void read_end(struct profile *profile, struct fields *fields)
{
    profile->duration_ns = field_number(fields);
    profile->flags = (uint32_t)field_number(fields);
    profile->ended = true;
}

static void read_start(struct profile *profile, struct fields *fields)
{
    uint64_t unix_ns = profile->reading.started_unix_ns = field_number(fields);

    profile->started_unix_ns = MIN(profile->started_unix_ns ?: unix_ns, unix_ns);
}

static void read_window(struct profile *profile, struct fields *fields)
{
    struct reading *reading = &profile->reading;

    reading->window.start = timeline_time(profile, field_number(fields));
    reading->window.end = timeline_time(profile, field_number(fields));
    for (size_t id = reading->first_process; id < profile->processes.count; id++)
        profile->processes.at[id].window = reading->window;
}

static void read_loss(struct profile *profile, struct fields *fields)
{
    read_amount(profile, fields, &profile->losses);
}

static void read_counter(struct profile *profile, struct fields *fields)
{
    read_amount(profile, fields, &profile->counters);
}

/* Any other type is from a later release, which did not think it needed a new version. */
static void read_record(struct profile *profile, uint64_t type, struct fields *fields)
{
    static void (*const readers[])(struct profile *, struct fields *) = {
        [RECORD_START] = read_start,
        [RECORD_STRING] = read_string,
        [RECORD_PROCESS] = read_process,
        [RECORD_SITE] = read_site,
        [RECORD_VARIANT] = read_variant,
        [RECORD_FRAME] = stacks_read_frame,
        [RECORD_SYMBOL] = stacks_read_symbol,
        [RECORD_STACK] = stacks_read,
        [RECORD_SAMPLE] = measure_sample,
        [RECORD_TICK] = measure_tick,
        [RECORD_LOSS] = read_loss,
        [RECORD_COUNTER] = read_counter,
        [RECORD_END] = read_end,
        [RECORD_DEVICE] = read_device,
        [RECORD_PC_SAMPLES] = pc_profile_read,
        [RECORD_LABEL] = read_label,
        [RECORD_MISSED] = read_missed,
        [RECORD_EXIT] = read_exit,
        [RECORD_TALLIES] = tally_read,
        [RECORD_PARTITION] = read_partition,
        [RECORD_STEPS] = loop_read_steps,
        [RECORD_CENSUS] = census_read,
        [RECORD_HOST_SAMPLE] = loop_read_host_sample,
        [RECORD_WINDOW] = read_window,
        [RECORD_MEMORY] = memory_read,
        [RECORD_PAUSE] = pauses_read,
        [RECORD_GPU_READING] = hardware_read_reading,
        [RECORD_NVML_MEMORY] = hardware_read_memory,
        [RECORD_COUNTER_SAMPLES] = hardware_read_samples,
        [RECORD_COUNTED] = hardware_read_counted,
    };

    if (type >= RECORD_STREAM && type <= RECORD_RANGES)
        timeline_read(profile, (enum record_type)type, fields);
    else if (type < COUNT_OF(readers) && readers[type])
        readers[type](profile, fields);
}

int profile_feed(void *context, const uint8_t *chunk, size_t size)
{
    struct profile *profile = context;
    struct fields records = {chunk, chunk + size, false};

    while (fields_left(&records) && !profile->damaged) {
        uint64_t type = field_number(&records);
        records.malformed |= !fields_left(&records);
        struct fields fields = field_bytes(&records);
        if (!records.malformed)
            read_record(profile, type, &fields);
        profile->damaged = records.malformed || fields.malformed;
    }
    return profile->damaged ? -EINVAL : 0;
}

void profile_finish(struct profile *profile)
{
    vec_each (process, &profile->processes) {
        process->offset_ns = process_start_ns(profile, process);
        if (span_length(process->window) > 0)
            process->loop.launching = span_common(process->loop.launching, process->window);
    }
    if (profile_has_flag(profile, PROCESS_TIMELINE)) {
        window_apply(profile);
        timeline_link(profile);
        loop_find_in_calls(profile);
    } else {
        timeline_free(&profile->timeline);
    }
    measure_unpicked_kernels(profile);
    jobs_find(profile);
    meetings_find(profile);
    hardware_finish(&profile->hardware);
}
