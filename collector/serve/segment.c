#include "collector/serve/segment.h"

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
    store_append(segment->store, &segment->stored, chunk, size);
    return 0;
}

struct segment *segment_new(uint64_t serial, struct registry *registry, struct store *store)
{
    static const struct filter everything;
    struct segment *segment = allocate(1, sizeof *segment);

    segment->serial = serial;
    segment->registry = registry;
    segment->store = store;
    segment->profile.filter = &everything;
    segment->aggregated_ns = now_ns();
    segment->losses_added.value_size = segment->counters_added.value_size = sizeof(uint64_t);
    segment->label_ids.value_size = sizeof(uint32_t);
    profile_init(&segment->profile);
    store_create(store, &segment->stored);
    recorder_init(&segment->recorder, take_chunk, segment, true);
    return segment;
}

static void write_label(struct recorder *recorder, const struct process *process, const char *name,
                        const char *value)
{
    uint32_t fields[] = {process->id,
                         dictionary_string(&recorder->dictionary, NULL, name, strlen(name)),
                         dictionary_string(&recorder->dictionary, NULL, value, strlen(value))};

    writer_words(&recorder->writer, fields, sizeof fields);
    writer_finish_record(&recorder->writer, RECORD_LABEL);
}

static void register_new_processes(struct segment *segment)
{
    struct recorder *recorder = &segment->recorder;

    while (segment->processes.count < recorder->processes.count) {
        const struct process *process = recorder->processes.at[segment->processes.count];
        struct registry_entry *entry = registry_hold(segment->registry, (pid_t)process->pid);

        if (process->flags & GPUTAP_SIMULATED)
            labels_offer(&entry->labels, LABEL_SIMULATED, "true");
        if (process->flags & PROCESS_UNWEIGHTED)
            labels_offer(&entry->labels, LABEL_WEIGHTED, "false");
        for (enum label_id label = LABEL_PID + 1; label < LABELS; label++)
            if (*entry->labels.values[label])
                write_label(recorder, process, label_names[label], entry->labels.values[label]);
        vec_push(&segment->processes, (struct segment_process){.entry = entry});
    }
}

void segment_take_event(struct segment *segment, const struct event *event)
{
    recorder_take_event(&segment->recorder, event);
    register_new_processes(segment);
}

void segment_take_losses(struct segment *segment, uint32_t pid, const struct gputap_losses *losses)
{
    recorder_take_losses(&segment->recorder, pid, losses);
    register_new_processes(segment);
}

struct process *segment_find(const struct segment *segment, uint32_t pid)
{
    const struct table *by_pid = &segment->recorder.by_pid;
    uint32_t id = table_find(by_pid, &pid, sizeof pid);
    struct process *process = id == NO_ID ? NULL : *(struct process **)table_value(by_pid, id);

    return process && !process->is_closed ? process : NULL;
}

bool segment_is_full(const struct segment *segment)
{
    const struct recorder *recorder = &segment->recorder;

    return recorder->dictionary.bytes > segment->inherited_bytes + MOST_DICTIONARY_BYTES ||
           table_count(&segment->profile.leaves) > MOST_SUMS ||
           recorder->processes.count > recorder->open.count + MOST_ENDED_PROCESSES;
}

void segment_finish(struct segment *segment)
{
    symbolizer_abandon(&segment->recorder.stacks.symbolizer);
    recorder_finish(&segment->recorder, 0);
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
