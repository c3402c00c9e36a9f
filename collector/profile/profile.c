#include "collector/profile/profile.h"

void profile_init(struct profile *profile)
{
    profile->devices.value_size = sizeof(struct device_fields);
    profile->partitions.value_size = sizeof(uint32_t);
    profile->rows.value_size = profile->whole_graphs.value_size = sizeof(struct histogram);
    profile->collective_times.value_size = sizeof(struct histogram);
    profile->cells.value_size = sizeof(struct cell);
    profile->leaves.value_size = sizeof(struct leaf);
    profile->levels.value_size = sizeof(struct levels);
    profile->losses.value_size = profile->counters.value_size = sizeof(uint64_t);
    profile->joined_stacks.value_size = sizeof(uint32_t);
    profile->census_counts.value_size = sizeof(struct census_sums);
    profile->captures.value_size = sizeof(struct capture);
    hardware_init(&profile->hardware);
    table_intern(&profile->strings, "", 0);
    table_intern(&profile->rows, &(struct row_key){NO_ID, NO_ID, 0}, sizeof(struct row_key));
    vec_push(&profile->stacks, (struct stack){.kept = !profile->filter->range.is_set});
    vec_push(&profile->frames, (struct frame){.fields.kind = FRAME_CAPTURE});
    profile_begin_file(profile);
}

static void reading_free(struct reading *reading)
{
    vec_free(&reading->strings);
    vec_free(&reading->processes);
    vec_free(&reading->sites);
    vec_free(&reading->variants);
    vec_free(&reading->frames);
    vec_free(&reading->stacks);
}

void profile_begin_file(struct profile *profile)
{
    reading_free(&profile->reading);
    profile->reading = (struct reading){.file = profile->reading.file + 1,
                                        .first_process = (uint32_t)profile->processes.count,
                                        .first_frame = (uint32_t)profile->frames.count};
    vec_push(&profile->reading.strings, 0);
    vec_push(&profile->reading.stacks, 0);
    profile->ended = profile->damaged = false;
    profile->flags = 0;
    profile->duration_ns = 0;
}

void capture_free(struct capture *capture)
{
    table_each (id, &capture->kernels)
        vec_free(&((struct captured_kernel *)table_value(&capture->kernels, id))->stacks);
    table_free(&capture->kernels);
}

static void free_histograms(struct table *histograms)
{
    table_each (id, histograms)
        histogram_free(table_value(histograms, id));
    table_free(histograms);
}

void profile_free(struct profile *profile)
{
    vec_each (process, &profile->processes) {
        loop_free(&process->loop);
        vec_free(&process->census);
        memories_free(&process->memories);
        pauses_free(&process->pauses);
    }
    table_each (id, &profile->captures)
        capture_free(table_value(&profile->captures, id));
    table_free(&profile->captures);
    table_free(&profile->census_counts);
    table_free(&profile->joined_stacks);
    reading_free(&profile->reading);
    table_free(&profile->known_sites);
    table_free(&profile->known_variants);
    table_free(&profile->known_frames);
    table_free(&profile->known_stacks);
    free_histograms(&profile->rows);
    free_histograms(&profile->whole_graphs);
    free_histograms(&profile->collective_times);
    jobs_free(&profile->jobs);
    table_free(&profile->strings);
    table_free(&profile->devices);
    table_free(&profile->partitions);
    table_free(&profile->cells);
    table_free(&profile->leaves);
    table_free(&profile->levels);
    table_free(&profile->losses);
    table_free(&profile->counters);
    vec_free(&profile->processes);
    vec_free(&profile->missed);
    vec_free(&profile->strata);
    vec_free(&profile->variants);
    vec_free(&profile->frames);
    vec_free(&profile->symbols);
    vec_free(&profile->stacks);
    vec_free(&profile->stack_frames);
    vec_free(&profile->touched);
    table_free(&profile->pcs);
    timeline_free(&profile->timeline);
    hardware_free(&profile->hardware);
}

const struct device_fields *profile_device(const struct profile *profile, uint32_t process,
                                           uint32_t device)
{
    uint32_t key[] = {process, device}, id = table_find(&profile->devices, key, sizeof key);
    return id == NO_ID ? NULL : table_value(&profile->devices, id);
}

uint32_t profile_partition(const struct profile *profile, uint32_t process, uint32_t stream)
{
    uint32_t key[] = {process, stream}, id = table_find(&profile->partitions, key, sizeof key);
    return id == NO_ID ? 0 : *(const uint32_t *)table_value(&profile->partitions, id);
}

struct capture *profile_capture(const struct profile *profile, uint32_t process, uint32_t graph_id)
{
    uint32_t key[] = {process, graph_id};
    uint32_t id = graph_id ? table_find(&profile->captures, key, sizeof key) : NO_ID;

    return id == NO_ID ? NULL : table_value(&profile->captures, id);
}

uint64_t amount_of(const struct table *amounts, const char *name)
{
    uint32_t id = table_find(amounts, name, strlen(name));
    return id == NO_ID ? 0 : *(const uint64_t *)table_value(amounts, id);
}

uint64_t profile_loss(const struct profile *profile, const char *cause)
{
    return amount_of(&profile->losses, cause);
}

bool profile_has_flag(const struct profile *profile, uint32_t process_flag)
{
    vec_each (process, &profile->processes)
        if (process->kept && process->flags & process_flag)
            return true;
    return false;
}
