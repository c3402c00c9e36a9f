#include "collector/recorder/dictionary.h"

enum {
    BYTES_PER_PROCESS = 64 << 20,
    BYTES_IN_ALL = 512 << 20,
    ENTRY_OVERHEAD = 48,
};

void dictionary_init(struct dictionary *dictionary, struct writer *writer)
{
    *dictionary = (struct dictionary){.writer = writer,
                                      .sites.value_size = sizeof(struct site_state),
                                      .demangled.value_size = sizeof(uint32_t)};
    table_intern(&dictionary->strings, "", 0);
    table_intern(&dictionary->stacks, "", 0);
}

void dictionary_free(struct dictionary *dictionary)
{
    table_free(&dictionary->strings);
    table_free(&dictionary->sites);
    table_free(&dictionary->variants);
    table_free(&dictionary->frames);
    table_free(&dictionary->stacks);
    table_free(&dictionary->partitions);
    table_free(&dictionary->demangled);
    table_free(&dictionary->demangling.by_pid);
}

bool dictionary_charge(struct dictionary *dictionary, struct process *process, size_t bytes)
{
    bytes += ENTRY_OVERHEAD;
    if (process && (dictionary->bytes + bytes > BYTES_IN_ALL ||
                    process->charged_bytes + bytes > BYTES_PER_PROCESS)) {
        process->amounts[LOST_DEFINITIONS]++;
        return false;
    }
    dictionary->bytes += bytes;
    if (process)
        process->charged_bytes += bytes;
    return true;
}

/* The record is the first `written` bytes of the key: as text, or else as 32-bit words. */
static uint32_t define(struct dictionary *dictionary, struct process *process, struct table *table,
                       enum record_type type, const void *key, size_t size, size_t written)
{
    uint32_t id = table_find(table, key, size);

    if (id != NO_ID || !dictionary_charge(dictionary, process, size))
        return id;
    if (type == RECORD_STRING)
        writer_bytes(dictionary->writer, key, written);
    else
        writer_words(dictionary->writer, key, written);
    writer_finish_record(dictionary->writer, type);
    return table_intern(table, key, size);
}

static uint32_t or_none(uint32_t id)
{
    return id == NO_ID ? 0 : id;
}

uint32_t dictionary_string(struct dictionary *dictionary, struct process *process, const char *text,
                           size_t size)
{
    size = strnlen(text, size);
    return or_none(
        define(dictionary, process, &dictionary->strings, RECORD_STRING, text, size, size));
}

uint32_t dictionary_kernel_name(struct dictionary *dictionary, struct process *process,
                                const char *mangled, size_t size)
{
    uint64_t hash = table_hash(mangled, size);
    uint32_t known = table_find(&dictionary->demangled, &hash, sizeof hash);

    if (known != NO_ID)
        return *(const uint32_t *)table_value(&dictionary->demangled, known);
    if (!dictionary_charge(dictionary, process, sizeof hash))
        return 0;

    char *copy = format_text("%.*s", (int)size, mangled);
    char *readable = demangle(copy, &dictionary->demangling, process->pid);
    uint32_t id = dictionary_string(dictionary, process, readable, strlen(readable));
    if (id)
        *(uint32_t *)table_get(&dictionary->demangled, &hash, sizeof hash) = id;
    free(readable);
    free(copy);
    return id;
}

uint32_t dictionary_site(struct dictionary *dictionary, struct process *process,
                         const struct gputap_site *site, uint32_t name)
{
    struct {
        struct site_fields fields;
        uint64_t id;
    } key = {{process->id, site->graph_id ? 0 : name, site->shape, site->graph_id}, site->id};

    return define(dictionary, process, &dictionary->sites, RECORD_SITE, &key, sizeof key,
                  sizeof key.fields);
}

uint32_t dictionary_variant(struct dictionary *dictionary, struct process *process,
                            const struct gputap_kernel *kernel, uint32_t name)
{
    struct variant_fields key = {name,
                                 kernel->device,
                                 kernel->stream,
                                 {kernel->grid[0], kernel->grid[1], kernel->grid[2]},
                                 {kernel->block[0], kernel->block[1], kernel->block[2]},
                                 kernel->registers,
                                 kernel->shared_bytes};

    return define(dictionary, process, &dictionary->variants, RECORD_VARIANT, &key, sizeof key,
                  sizeof key);
}

void dictionary_partition(struct dictionary *dictionary, struct process *process,
                          const struct gputap_partition *partition, bool is_timeline)
{
    struct partition_fields key = {process->id,
                                   is_timeline ? partition->traced_stream : partition->stream,
                                   partition->multiprocessors};

    define(dictionary, process, &dictionary->partitions, RECORD_PARTITION, &key, sizeof key,
           sizeof key);
}

uint32_t dictionary_frame(struct dictionary *dictionary, struct process *process,
                          struct frame_fields frame, uint32_t module)
{
    struct {
        struct frame_fields fields;
        uint32_t module;
    } key = {frame, module};

    return define(dictionary, process, &dictionary->frames, RECORD_FRAME, &key, sizeof key,
                  sizeof key.fields);
}

/* Its key is longer than those of other frames, and so equals none of them. */
uint32_t dictionary_collective(struct dictionary *dictionary, struct process *process,
                               struct frame_fields frame, uint64_t bytes)
{
    struct {
        struct frame_fields fields;
        uint64_t bytes;
    } key = {frame, bytes};
    uint32_t id = table_find(&dictionary->frames, &key, sizeof key);

    if (id != NO_ID || !dictionary_charge(dictionary, process, sizeof key))
        return id;
    writer_words(dictionary->writer, &frame, sizeof frame);
    writer_number(dictionary->writer, bytes);
    writer_finish_record(dictionary->writer, RECORD_FRAME);
    return table_intern(&dictionary->frames, &key, sizeof key);
}

uint32_t dictionary_stack(struct dictionary *dictionary, struct process *process,
                          const struct ids *frames)
{
    size_t size = frames->count * sizeof *frames->at;

    if (!size)
        return 0;
    return or_none(
        define(dictionary, process, &dictionary->stacks, RECORD_STACK, frames->at, size, size));
}
