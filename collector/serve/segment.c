#include "collector/serve/segment.h"

#include "collector/profile/reader.h"
#include "collector/recorder/migration.h"

enum {
    MOST_DICTIONARY_BYTES = 24 << 20,
    MOST_SUMS = 250000,
    MOST_ENDED_PROCESSES = 128,
};

/* A file that cannot be written must not stop the other outputs. */
static int take_chunk(void *context, const uint8_t *chunk, size_t size)
{
    struct segment *segment = context;

    profile_feed(&segment->profile, chunk, size);
    tail_append(segment->tail, segment->serial, chunk, size, clock_ns(CLOCK_REALTIME));
    store_append(segment->store, &segment->stored, chunk, size);
    return 0;
}

struct segment *segment_new(uint64_t serial, struct registry *registry, struct store *store,
                            struct tail *tail)
{
    static const struct filter everything;
    struct segment *segment = allocate(1, sizeof *segment);

    segment->serial = serial;
    segment->registry = registry;
    segment->store = store;
    segment->tail = tail;
    tail_begin_segment(tail, serial);
    segment->profile.filter = &everything;
    segment->profile.is_live = true;
    segment->aggregated_ns = now_ns();
    segment->losses_added.value_size = segment->counters_added.value_size = sizeof(uint64_t);
    segment->label_ids.value_size = sizeof(uint32_t);
    profile_init(&segment->profile);
    store_create(store, &segment->stored);
    segment->recorder = recorder_new(
        (struct recorder_options){take_chunk, segment, .wants_stacks = true, .wants_hardware = true,
                                  .says_hardware_problems = true});
    return segment;
}

/* Gives each process that the recorder has just met its registry entry, and records its labels. */
static void register_new_processes(struct segment *segment)
{
    size_t count = recorder_progress(segment->recorder).processes;

    for (uint32_t id = (uint32_t)segment->processes.count; id < count; id++) {
        struct recorded_process process = recorder_process(segment->recorder, id);
        struct registry_entry *entry = registry_hold(segment->registry, (pid_t)process.pid);

        recorder_add_labels(segment->recorder, id, &entry->labels);
        vec_push(&segment->processes, (struct segment_process){.entry = entry});
    }
}

void segment_inherit(struct segment *segment, const struct segment *previous)
{
    migration_begin(previous->recorder, segment->recorder);
    register_new_processes(segment);
    segment->inherited_bytes = recorder_progress(segment->recorder).dictionary_bytes;
}

void segment_take_event(struct segment *segment, struct segment *previous,
                        const struct event *event)
{
    if (previous) {
        migration_route(previous->recorder, segment->recorder, event);
        register_new_processes(previous);
    } else {
        recorder_take_event(segment->recorder, event);
    }
    register_new_processes(segment);
    if (event->kind == EVENT_COUNTS)
        registry_take_launches(segment->registry, (pid_t)event->pid);
}

void segment_follow_ranks(struct segment *segment)
{
    for (uint32_t id = 0; id < segment->processes.count; id++)
        if (!segment->processes.at[id].is_closed)
            recorder_add_labels(segment->recorder, id, &segment->processes.at[id].entry->labels);
}

void segment_take_losses(struct segment *segment, uint32_t pid, const struct gputap_losses *losses)
{
    recorder_take_losses(segment->recorder, pid, losses);
    register_new_processes(segment);
}

bool segment_is_full(const struct segment *segment)
{
    struct recorder_progress progress = recorder_progress(segment->recorder);

    return progress.dictionary_bytes > segment->inherited_bytes + MOST_DICTIONARY_BYTES ||
           table_count(&segment->profile.leaves) > MOST_SUMS ||
           progress.processes > progress.open_processes + MOST_ENDED_PROCESSES;
}

void segment_finish(struct segment *segment)
{
    recorder_abandon_symbols(segment->recorder);
    recorder_finish(segment->recorder, 0);
    segment->recorder = NULL;
    tail_end_segment(segment->tail, segment->serial);
    store_finish(segment->store, &segment->stored, segment->processes.count);
    vec_each (known, &segment->processes)
        known->is_closed = true;
}

void segment_free(struct segment *segment)
{
    vec_each (known, &segment->processes)
        known->entry->holders--;
    profile_free(&segment->profile);
    vec_free(&segment->processes);
    vec_free(&segment->added);
    recent_free(&segment->recent);
    table_free(&segment->losses_added);
    table_free(&segment->counters_added);
    table_free(&segment->kernel_labels);
    table_free(&segment->label_ids);
    free(segment);
}
