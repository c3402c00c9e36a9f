#include "collector/profile/memory_read.h"

#include "collector/profile/numbering.h"

#define MOST_BYTES 0x1p50

enum {
    MOST_POINTS = 256,
    MOST_HOLDINGS = 1024,
};

static double field_size(struct fields *fields)
{
    uint64_t bytes = field_number(fields);

    return MIN((double)bytes, MOST_BYTES);
}

static struct memory_level field_level(struct fields *fields)
{
    struct memory_level level;

    level.driver_bytes = field_size(fields);
    level.reserved_bytes = field_size(fields);
    level.allocated_bytes = field_size(fields);
    level.allocated_bytes = MIN(level.allocated_bytes, level.reserved_bytes);
    return level;
}

/* Returns false if the list is malformed. */
static bool read_holdings(const struct profile *profile, struct fields list, bool at_peak,
                          struct memory_snapshot *snapshot)
{
    snapshot->holdings.count = 0;
    while (fields_left(&list)) {
        struct holding holding = {.stack = field_stack(profile, &list)};

        holding.flags = (uint32_t)field_number(&list);

        double now = field_size(&list), peak = field_size(&list);
        uint32_t blocks = (uint32_t)field_number(&list);

        holding.bytes = at_peak ? peak : now;
        holding.blocks = holding.bytes == now ? blocks : 0;
        if (holding.bytes && snapshot->holdings.count < MOST_HOLDINGS)
            vec_push(&snapshot->holdings, holding);
    }
    return !list.malformed;
}

static void copy_snapshot(struct memory_snapshot *to, const struct memory_snapshot *from)
{
    to->time_ns = from->time_ns;
    to->level = from->level;
    to->holdings.count = 0;
    vec_each (holding, &from->holdings)
        vec_push(&to->holdings, *holding);
}

static struct memory_point joined(struct memory_point a, struct memory_point b)
{
    return (struct memory_point){b.time_ns, MAX(a.bytes, b.bytes), MAX(a.used_bytes, b.used_bytes)};
}

static void add_point(struct process_memory *memory, struct memory_point point)
{
    struct memory_point *points = memory->points.at;

    if (memory->records++ % memory->records_per_point) {
        points[memory->points.count - 1] = joined(points[memory->points.count - 1], point);
        return;
    }
    if (memory->points.count == MOST_POINTS) {
        for (size_t i = 0; i < MOST_POINTS / 2; i++)
            points[i] = joined(points[2 * i], points[2 * i + 1]);
        memory->points.count = MOST_POINTS / 2;
        memory->records_per_point *= 2;
    }
    vec_push(&memory->points, point);
}

static void keep_latest(struct process_memory *memory)
{
    const struct memory_snapshot *latest = &memory->latest;
    double bytes = level_bytes(latest->level), peak_bytes = level_bytes(memory->peak.level);
    int64_t first_ns = memory->points.at[0].time_ns;

    if (bytes > peak_bytes || (bytes == peak_bytes && level_used_bytes(latest->level) >
                                                          level_used_bytes(memory->peak.level)))
        copy_snapshot(&memory->peak, latest);
    if (latest->time_ns - first_ns >= 2 * (memory->next_early.time_ns - first_ns)) {
        copy_snapshot(&memory->early, memory->records > 1 ? &memory->next_early : latest);
        copy_snapshot(&memory->next_early, latest);
    }
}

static struct process_memory *memory_of(struct profiled_process *process, uint32_t device)
{
    vec_each (memory, &process->memories)
        if (memory->device == device)
            return memory;
    vec_push(&process->memories, (struct process_memory){.device = device, .records_per_point = 1});
    return &process->memories.at[process->memories.count - 1];
}

static void read_failures(const struct profile *profile, struct process_memory *memory,
                          struct fields *fields)
{
    uint32_t retries = (uint32_t)field_number(fields), failures = (uint32_t)field_number(fields);
    double bytes = field_size(fields);
    uint32_t stack = field_stack(profile, fields);
    struct fields holdings = field_bytes(fields);

    memory->retries += retries;
    memory->failures += failures;
    fields->malformed |= !read_holdings(profile, holdings, true, &memory->latest);
    if (!failures)
        return;
    memory->failure.bytes = bytes;
    memory->failure.others_bytes = memory->others_bytes;
    memory->failure.stack = stack;
    memory->failure.snapshot.time_ns = memory->latest.time_ns;
    memory->failure.snapshot.level = memory->now;
    read_holdings(profile, holdings, false, &memory->failure.snapshot);
}

void memory_read(struct profile *profile, struct fields *fields)
{
    const struct optional *wanted = &profile->filter->device;
    uint32_t process = field_process(profile, fields);
    uint64_t device = field_number(fields), time_ns = field_number(fields);

    fields->malformed |= device >= MOST_MEMORY_GPUS;
    if (fields->malformed || !profile->processes.at[process].kept ||
        (wanted->is_set && wanted->value != (double)device) ||
        !filter_share_of(profile->filter, time_ns, 0))
        return;

    struct process_memory *memory = memory_of(&profile->processes.at[process], (uint32_t)device);
    memory->latest.time_ns = MAX(memory->latest.time_ns, shifted_time(profile, time_ns));
    memory->now = field_level(fields);
    memory->latest.level = field_level(fields);

    double most_used_bytes = field_size(fields), gpu_used_bytes = field_size(fields);
    double gpu_total_bytes = field_size(fields), bytes = level_bytes(memory->latest.level);
    if (gpu_total_bytes) {
        memory->gpu_total_bytes = gpu_total_bytes;
        memory->others_bytes = MAX(gpu_used_bytes - level_bytes(memory->now), 0);
    }
    add_point(memory,
              (struct memory_point){memory->latest.time_ns, bytes, MIN(most_used_bytes, bytes)});
    read_failures(profile, memory, fields);
    keep_latest(memory);
}
