#include "collector/import/heading.h"

enum {
    STREAMS_OF_A_DEVICE = 1000000
};

static void write_process(const struct trace *trace, struct catalog *catalog)
{
    uint32_t pid = trace_pid(trace), id = table_find(&trace->process_names, &pid, sizeof pid);
    const char *name = id == NO_ID
                           ? "python"
                           : trace_text(trace, *(uint32_t *)table_value(&trace->process_names, id));
    uint32_t flags =
        PROCESS_TIMELINE | PROCESS_IMPORTED | (trace->has_queues ? 0 : PROCESS_LACKS_QUEUES);
    uint32_t fields[] = {TRACE_PROCESS, pid, flags, 0, catalog_string(catalog, name)};

    writer_words(catalog->writer, fields, sizeof fields);
    writer_finish_record(catalog->writer, RECORD_PROCESS);
}

static void write_label(struct catalog *catalog, const char *name, const char *value)
{
    uint32_t fields[3] = {TRACE_PROCESS};

    if (!*value)
        return;
    fields[1] = catalog_string(catalog, name);
    fields[2] = catalog_string(catalog, value);
    writer_words(catalog->writer, fields, sizeof fields);
    writer_finish_record(catalog->writer, RECORD_LABEL);
}

/* PyTorch has -1 for a process that is in no group. */
static void write_count(struct catalog *catalog, const char *name, const struct object *facts,
                        enum member member)
{
    long long count = object_number(facts, member);
    char value[32];

    snprintf(value, sizeof value, "%lld", count);
    if (object_has(facts, member) && count >= 0)
        write_label(catalog, name, value);
}

/* A trace lists every GPU of its machine, and only those that it used are of interest. */
static void write_devices(const struct trace *trace, struct catalog *catalog)
{
    struct table used = {0};

    table_each (id, &trace->streams)
        table_intern(&used, table_key(&trace->streams, id), sizeof(uint32_t));
    table_each (id, &trace->devices) {
        struct device_fields device = *(struct device_fields *)table_value(&trace->devices, id);

        if (table_find(&used, &device.device, sizeof device.device) == NO_ID)
            continue;
        device.name = catalog_string(catalog, trace_text(trace, device.name));
        writer_words(catalog->writer, &device, sizeof device);
        writer_finish_record(catalog->writer, RECORD_DEVICE);
    }
    table_free(&used);
}

void heading_write(const struct trace *trace, struct catalog *catalog)
{
    writer_number(catalog->writer, (uint64_t)trace->unix_ns);
    writer_bytes(catalog->writer, GPUTAP_VERSION, strlen(GPUTAP_VERSION));
    writer_finish_record(catalog->writer, RECORD_START);
    write_process(trace, catalog);
    write_count(catalog, "rank", &trace->facts, MEMBER_RANK);
    write_count(catalog, "world_size", &trace->facts, MEMBER_WORLD_SIZE);
    write_label(catalog, "host", object_text(&trace->facts, MEMBER_HOST));
    write_devices(trace, catalog);
}

/* AMD numbers each GPU's streams from 0, but in a recording a stream belongs to one GPU. */
static uint32_t own_number(const struct table *gpus_of_number, struct stream_key key)
{
    uint32_t id = table_find(gpus_of_number, &key.stream, sizeof key.stream);
    bool is_shared = *(const uint32_t *)table_value(gpus_of_number, id) > 1;

    return key.stream + (is_shared ? key.device * STREAMS_OF_A_DEVICE : 0);
}

uint32_t *heading_write_variants(const struct trace *trace, struct catalog *catalog)
{
    uint32_t *numbers = allocate(table_count(&trace->variants), sizeof *numbers);
    struct table gpus_of_number = {.value_size = sizeof(uint32_t)};

    table_each (id, &trace->streams) {
        const struct stream_key *key = table_key(&trace->streams, id);
        ++*(uint32_t *)table_get(&gpus_of_number, &key->stream, sizeof key->stream);
    }
    table_each (id, &trace->streams) {
        const struct stream_key *key = table_key(&trace->streams, id);
        uint32_t fields[] = {TRACE_PROCESS, own_number(&gpus_of_number, *key),
                             GPUTAP_STREAM_UNKNOWN, *(uint32_t *)table_value(&trace->streams, id)};

        writer_words(catalog->writer, fields, sizeof fields);
        writer_finish_record(catalog->writer, RECORD_STREAM);
    }
    table_each (id, &trace->variants) {
        struct variant_fields variant = *trace_variant(trace, id);

        variant.name = catalog_string(catalog, trace_text(trace, variant.name));
        variant.stream =
            own_number(&gpus_of_number, (struct stream_key){variant.device, variant.stream});
        numbers[id] = catalog_variant(catalog, variant);
    }
    table_free(&gpus_of_number);
    return numbers;
}
