#include "collector/import/catalog.h"

enum {
    MOST_STACK_FRAMES = 32000000
};

void catalog_init(struct catalog *catalog, struct writer *writer)
{
    *catalog = (struct catalog){writer, .chains.value_size = sizeof(uint32_t)};
    table_intern(&catalog->strings, "", 0);
    table_intern(&catalog->chains, &(struct chain){NO_ID, NO_ID}, sizeof(struct chain));
    table_intern(&catalog->stacks, &(struct stack_parts){0}, sizeof(struct stack_parts));
}

void catalog_free(struct catalog *catalog)
{
    table_free(&catalog->strings);
    table_free(&catalog->frames);
    table_free(&catalog->sites);
    table_free(&catalog->variants);
    table_free(&catalog->chains);
    table_free(&catalog->stacks);
}

/* Sets `id`, and returns whether the key is new. */
static bool add(struct table *table, const void *key, size_t size, uint32_t *id)
{
    uint32_t count = table_count(table);

    *id = table_intern(table, key, size);
    return *id == count;
}

uint32_t catalog_string(struct catalog *catalog, const char *text)
{
    uint32_t id;

    if (add(&catalog->strings, text, strlen(text), &id)) {
        writer_bytes(catalog->writer, text, strlen(text));
        writer_finish_record(catalog->writer, RECORD_STRING);
    }
    return id;
}

uint32_t catalog_frame(struct catalog *catalog, struct frame_fields fields, uint64_t bytes)
{
    struct catalog_frame key = {fields, bytes};
    uint32_t id;

    if (add(&catalog->frames, &key, sizeof key, &id)) {
        writer_words(catalog->writer, &fields, sizeof fields);
        writer_number(catalog->writer, bytes);
        writer_finish_record(catalog->writer, RECORD_FRAME);
    }
    return id;
}

/* The frame's own fields hold the name too, so that it is the same frame in every rank's trace. */
uint32_t catalog_function(struct catalog *catalog, const char *name)
{
    uint32_t function = catalog_string(catalog, name), count = table_count(&catalog->frames);
    uint32_t id =
        catalog_frame(catalog, (struct frame_fields){GPUTAP_FRAME_NATIVE, .file = function}, 0);

    if (id == count) {
        writer_words(catalog->writer, (uint32_t[]){id, function, 0, 0}, 4 * sizeof(uint32_t));
        writer_finish_record(catalog->writer, RECORD_SYMBOL);
    }
    return id;
}

static uint32_t define(struct catalog *catalog, struct table *table, enum record_type type,
                       const void *words, size_t size)
{
    uint32_t id;

    if (add(table, words, size, &id)) {
        writer_words(catalog->writer, words, size);
        writer_finish_record(catalog->writer, type);
    }
    return id;
}

uint32_t catalog_site(struct catalog *catalog, uint32_t kernel_name, uint32_t graph_id)
{
    struct site_fields site = {TRACE_PROCESS, graph_id ? 0 : kernel_name, .graph_id = graph_id};

    return define(catalog, &catalog->sites, RECORD_SITE, &site, sizeof site);
}

uint32_t catalog_variant(struct catalog *catalog, struct variant_fields variant)
{
    return define(catalog, &catalog->variants, RECORD_VARIANT, &variant, sizeof variant);
}

static uint32_t depth_of(const struct catalog *catalog, uint32_t chain)
{
    return *(const uint32_t *)table_value(&catalog->chains, chain);
}

uint32_t catalog_chain(struct catalog *catalog, uint32_t outer, uint32_t frame)
{
    uint32_t depth = depth_of(catalog, outer), id = outer;

    if (depth < DEEPEST_CHAIN &&
        add(&catalog->chains, &(struct chain){outer, frame}, sizeof(struct chain), &id))
        *(uint32_t *)table_value(&catalog->chains, id) = depth + 1;
    return id;
}

size_t catalog_unchain(const struct catalog *catalog, uint32_t chain,
                       uint32_t frames[static DEEPEST_CHAIN])
{
    size_t count = depth_of(catalog, chain);

    for (size_t i = count; i-- > 0;) {
        const struct chain *link = table_key(&catalog->chains, chain);

        frames[i] = link->frame;
        chain = link->outer;
    }
    return count;
}

static void write_chain(struct catalog *catalog, uint32_t chain)
{
    for (const struct chain *link; chain; chain = link->outer) {
        link = table_key(&catalog->chains, chain);
        writer_number(catalog->writer, link->frame);
        catalog->stack_frames++;
    }
}

uint32_t catalog_stack(struct catalog *catalog, struct stack_parts parts)
{
    uint32_t id;

    if (catalog->stack_frames >= MOST_STACK_FRAMES) {
        id = table_find(&catalog->stacks, &parts, sizeof parts);
        return id == NO_ID ? 0 : id;
    }
    if (add(&catalog->stacks, &parts, sizeof parts, &id)) {
        write_chain(catalog, parts.code);
        write_chain(catalog, parts.ranges);
        write_chain(catalog, parts.callers_ranges);
        writer_finish_record(catalog->writer, RECORD_STACK);
    }
    return id;
}
