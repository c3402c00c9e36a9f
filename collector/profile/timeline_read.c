#include "collector/profile/timeline_read.h"

#include "collector/profile/numbering.h"

static uint32_t intern_owned(struct table *table, uint32_t process, uint64_t number)
{
    return table_intern(table, &(struct owned){process, (uint32_t)number}, sizeof(struct owned));
}

int64_t timeline_time(const struct profile *profile, uint64_t unix_ns)
{
    int64_t ns = (int64_t)(unix_ns - profile->reading.started_unix_ns);

    return CLAMP(ns, -FARTHEST_NS, FARTHEST_NS);
}

static struct span span_of(const struct profile *profile, const uint64_t *entry)
{
    int64_t start = timeline_time(profile, entry[ENTRY_START]);

    return (struct span){start, start + (int64_t)MIN(entry[ENTRY_DURATION], (uint64_t)FARTHEST_NS)};
}

/*
 * Each of these three returns false for a malformed entry, and skips a kind from a later release.
 */
static bool add_call(struct profile *profile, uint32_t process, const uint64_t *entry)
{
    struct timeline *timeline = &profile->timeline;
    uint64_t event[] = {process, entry[CALL_EVENT]};
    bool malformed = false;

    if (!entry[ENTRY_KIND] || entry[ENTRY_KIND] > GPUTAP_CALL_TRACING)
        return true;

    struct call call = {
        .span = span_of(profile, entry),
        .thread = intern_owned(&timeline->threads, process, entry[CALL_THREAD]),
        .correlation_id = (uint32_t)entry[ENTRY_CORRELATION],
        .stack = id_in(&profile->reading.stacks, entry[CALL_STACK], &malformed),
        .stream = entry[CALL_STREAM] ? intern_owned(&timeline->streams, process, entry[CALL_STREAM])
                                     : NO_ID,
        .event = entry[CALL_EVENT] ? table_intern(&timeline->events, event, sizeof event) : NO_ID,
        .kind = (uint8_t)entry[ENTRY_KIND],
    };
    call.subject =
        (is_launch(&call) ? site_id : string_id)(profile, entry[CALL_SUBJECT], &malformed);
    if (malformed)
        return false;
    vec_push(&timeline->calls, call);
    return true;
}

static bool add_operation(struct profile *profile, uint32_t process, const uint64_t *entry)
{
    struct timeline *timeline = &profile->timeline;
    bool malformed = false;
    uint32_t id = id_in(&profile->reading.variants, entry[OPERATION_VARIANT], &malformed);

    if (malformed)
        return false;
    if (!entry[ENTRY_KIND] || entry[ENTRY_KIND] > GPUTAP_OPERATION_MEMSET)
        return true;

    const struct variant_fields *variant = &profile->variants.at[id].fields;
    uint32_t stream = intern_owned(&timeline->streams, process, variant->stream);
    struct queue_key queue = {intern_owned(&timeline->gpus, process, variant->device),
                              (uint32_t)(entry[OPERATION_QUEUE] >> 1), entry[OPERATION_QUEUE] & 1};

    ((struct stream *)table_value(&timeline->streams, stream))->gpu = queue.gpu;
    vec_push(&timeline->operations,
             (struct operation){
                 .span = span_of(profile, entry),
                 .bytes = entry[OPERATION_BYTES],
                 .stream = stream,
                 .queue = table_intern(&timeline->queues, &queue, sizeof queue),
                 .variant = id,
                 .correlation_id = (uint32_t)entry[ENTRY_CORRELATION],
                 .graph_id = (uint32_t)entry[OPERATION_GRAPH],
                 .call = NO_ID,
                 .kind = (uint8_t)entry[ENTRY_KIND],
                 .from = entry[OPERATION_FROM] <= GPUTAP_MEMORY_PEER
                             ? (uint8_t)entry[OPERATION_FROM]
                             : 0,
                 .to = entry[OPERATION_TO] <= GPUTAP_MEMORY_PEER ? (uint8_t)entry[OPERATION_TO] : 0,
             });
    return true;
}

static bool add_range(struct profile *profile, uint32_t process, const uint64_t *entry)
{
    struct timeline *timeline = &profile->timeline;
    bool malformed = false;
    uint32_t name = string_id(profile, entry[RANGE_NAME], &malformed);

    if (malformed)
        return false;
    vec_push(&timeline->ranges,
             (struct range){span_of(profile, entry),
                            intern_owned(&timeline->threads, process, entry[RANGE_THREAD]), name,
                            (uint32_t)entry[ENTRY_KIND]});
    return true;
}

static void read_entries(struct profile *profile, uint32_t process, struct fields *fields,
                         bool (*add)(struct profile *, uint32_t, const uint64_t *))
{
    uint64_t width = field_number(fields), entry[MOST_ENTRY_FIELDS] = {0};
    struct fields entries = field_bytes(fields);

    fields->malformed |= width < DELTA_FIELDS || width > UINT8_MAX;
    while (fields_left(&entries) && !fields->malformed) {
        for (size_t i = 0; i < width; i++) {
            uint64_t number = field_number(&entries);
            if (i < DELTA_FIELDS)
                entry[i] += number & 1 ? ~(number >> 1) : number >> 1;
            else if (i < MOST_ENTRY_FIELDS)
                entry[i] = number;
        }
        fields->malformed = entries.malformed || !add(profile, process, entry);
    }
}

static void read_stream(struct timeline *timeline, uint32_t process, struct fields *fields)
{
    uint32_t id = intern_owned(&timeline->streams, process, field_number(fields));
    struct stream *stream = table_value(&timeline->streams, id);
    uint64_t kind = field_number(fields);

    stream->kind = kind <= GPUTAP_STREAM_LEGACY ? kind : GPUTAP_STREAM_UNKNOWN;
    stream->priority = (int32_t)field_number(fields);
}

void timeline_read(struct profile *profile, enum record_type type, struct fields *fields)
{
    uint32_t process = field_process(profile, fields);

    profile->timeline.streams.value_size = sizeof(struct stream);
    if (fields->malformed || !profile->processes.at[process].kept)
        return;
    if (type == RECORD_STREAM)
        read_stream(&profile->timeline, process, fields);
    else if (type == RECORD_CALLS)
        read_entries(profile, process, fields, add_call);
    else
        read_entries(profile, process, fields, type == RECORD_RANGES ? add_range : add_operation);
}
