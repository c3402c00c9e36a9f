/* The report as a gzipped pprof profile. Its ids run 1, 2, 3 in order, as Parca needs. */
#include <math.h>
#include <unistd.h>
#include <zlib.h>

#include "collector/profile/locations.h"
#include "collector/util/escape.h"
#include "collector/views/units.h"
#include "collector/views/views.h"
#include "pprof.pb-c.h"

enum {
    MAX_LABELS = 4,
    GZIP_WINDOW_BITS = 15 + 16
};

struct builder {
    Pprof__Profile profile;
    struct locations locations;
    struct table strings, functions;
    VEC(void *) blocks; /* everything that the messages point to */
};

static void *keep(struct builder *builder, size_t count, size_t size)
{
    void *block = allocate(count, size);

    vec_push(&builder->blocks, block);
    return block;
}

/* A repeated message field: `count` pointers, each to an empty message. */
static void *new_messages(struct builder *builder, const ProtobufCMessageDescriptor *type,
                          size_t count)
{
    void **pointers = keep(builder, count, sizeof *pointers);
    char *messages = keep(builder, count, type->sizeof_message);

    for (size_t i = 0; i < count; i++) {
        pointers[i] = messages + i * type->sizeof_message;
        protobuf_c_message_init(type, pointers[i]);
    }
    return pointers;
}

/* pprof prints these to terminals as they are, and servers refuse any that is not UTF-8. */
static int64_t string(struct builder *builder, const char *text)
{
    char *printable = printable_text(text);
    uint32_t id = table_intern(&builder->strings, printable, strlen(printable));

    free(printable);
    return id;
}

static int64_t as_value(double value)
{
    return llround(CLAMP(value, 0, 9e18));
}

static void add_label(struct builder *builder, Pprof__Sample *sample, const char *key,
                      uint32_t value)
{
    Pprof__Label *label = sample->label[sample->n_label++];
    char text[16];

    snprintf(text, sizeof text, "%u", value);
    label->key = string(builder, key);
    label->str = string(builder, text);
}

static void fill_sample(struct builder *builder, Pprof__Sample *sample, const struct path *path)
{
    const struct profile *profile = builder->locations.profile;
    const struct variant_fields *variant = &profile->variants.at[path->variant].fields;
    const struct ids *ids = locations_of(&builder->locations, path);

    sample->n_location_id = ids->count;
    sample->location_id = keep(builder, ids->count, sizeof(uint64_t));
    for (size_t i = 0; i < ids->count; i++)
        sample->location_id[i] = ids->at[ids->count - 1 - i] + 1;

    sample->n_value = 2;
    sample->value = keep(builder, 2, sizeof(int64_t));
    sample->value[0] = as_value(path->launches);
    sample->value[1] = as_value(path->gpu_ns);

    sample->label = new_messages(builder, &pprof__label__descriptor, MAX_LABELS);
    add_label(builder, sample, "pid", profile->processes.at[path->process].pid);
    add_label(builder, sample, "cuda_device", variant->device);
    add_label(builder, sample, "cuda_stream", variant->stream);
    if (path->graph_id)
        add_label(builder, sample, "cuda_graph", path->graph_id);
}

static void add_locations(struct builder *builder)
{
    const struct locations *locations = &builder->locations;
    Pprof__Profile *profile = &builder->profile;

    profile->n_location = table_count(&locations->table);
    profile->location = new_messages(builder, &pprof__location__descriptor, profile->n_location);
    table_each (id, &locations->table) {
        const struct location *from = location_at(locations, id);
        int64_t function[] = {string(builder, location_text(locations, from->name)),
                              string(builder, location_text(locations, from->file))};
        Pprof__Location *location = profile->location[id];

        location->id = id + 1;
        location->mapping_id = 1;
        location->n_line = 1;
        location->line = new_messages(builder, &pprof__line__descriptor, 1);
        location->line[0]->line = from->line;
        location->line[0]->function_id =
            table_intern(&builder->functions, function, sizeof function) + 1;
    }

    profile->n_function = table_count(&builder->functions);
    profile->function = new_messages(builder, &pprof__function__descriptor, profile->n_function);
    table_each (id, &builder->functions) {
        const int64_t *strings = table_key(&builder->functions, id);
        profile->function[id]->id = id + 1;
        profile->function[id]->name = profile->function[id]->system_name = strings[0];
        profile->function[id]->filename = strings[1];
    }
}

static void add_comments(struct builder *builder, const struct estimate *estimate)
{
    Pprof__Profile *profile = &builder->profile;
    char *losses = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&losses, &size);

    profile->comment = keep(builder, estimate->notes.count + 1, sizeof(int64_t));
    vec_each (note, &estimate->notes)
        profile->comment[profile->n_comment++] = string(builder, *note);
    if (!text)
        return;
    put_losses(text, estimate->profile);
    if (fclose(text) == 0) {
        losses[size - 1] = '\0';
        profile->comment[profile->n_comment++] = string(builder, losses);
    }
    free(losses);
}

/* The one mapping says that everything has its symbols, so that no reader looks for binaries. */
static void add_header(struct builder *builder, const struct profile *source)
{
    Pprof__Profile *profile = &builder->profile;

    profile->n_sample_type = 2;
    profile->sample_type = new_messages(builder, &pprof__value_type__descriptor, 2);
    profile->sample_type[0]->type = string(builder, "gpu_kernel_launches");
    profile->sample_type[0]->unit = string(builder, "count");
    profile->sample_type[1]->type = string(builder, "gpu_kernel_time");
    profile->sample_type[1]->unit = string(builder, "nanoseconds");
    profile->period_type = profile->sample_type[1];
    profile->period = 1;
    profile->default_sample_type = profile->period_type->type;
    profile->time_nanos = (int64_t)source->started_unix_ns;
    profile->duration_nanos = (int64_t)source->duration_ns;

    profile->n_mapping = 1;
    profile->mapping = new_messages(builder, &pprof__mapping__descriptor, 1);
    Pprof__Mapping *mapping = profile->mapping[0];
    mapping->id = 1;
    mapping->filename = string(builder, "gpu");
    mapping->has_functions = mapping->has_filenames = mapping->has_line_numbers = true;
}

static int put_gzipped(FILE *out, struct builder *builder)
{
    size_t size = pprof__profile__get_packed_size(&builder->profile);
    z_stream stream = {.next_in = keep(builder, size, 1), .avail_in = (uInt)size};

    pprof__profile__pack(&builder->profile, stream.next_in);
    if (size > INT32_MAX || deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
                                         GZIP_WINDOW_BITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        return fail(-EFBIG, "the profile is too large for pprof; narrow it with a filter");
    stream.avail_out = (uInt)deflateBound(&stream, size);

    uint8_t *packed = stream.next_out = keep(builder, stream.avail_out, 1);
    deflate(&stream, Z_FINISH);
    fwrite(packed, 1, stream.total_out, out);
    deflateEnd(&stream);
    return 0;
}

int view_pprof(FILE *out, const struct estimate *estimate, const struct view_options *options)
{
    struct builder builder = {.profile = PPROF__PROFILE__INIT};
    Pprof__Profile *profile = &builder.profile;

    (void)options; /* names are whole: pprof shortens them itself */
    if (isatty(fileno(out)))
        return fail(-EINVAL, "pprof is binary; name a file with -o");
    locations_init(&builder.locations, estimate->profile, true);
    string(&builder, "");
    add_header(&builder, estimate->profile);
    add_comments(&builder, estimate);
    profile->n_sample = estimate->paths.count;
    profile->sample = new_messages(&builder, &pprof__sample__descriptor, profile->n_sample);
    for (size_t i = 0; i < estimate->paths.count; i++)
        fill_sample(&builder, profile->sample[i], &estimate->paths.at[i]);
    add_locations(&builder);

    profile->n_string_table = table_count(&builder.strings);
    profile->string_table = keep(&builder, profile->n_string_table, sizeof(char *));
    table_each (id, &builder.strings)
        profile->string_table[id] = (char *)table_key(&builder.strings, id);

    int error = put_gzipped(out, &builder);
    vec_each (block, &builder.blocks)
        free(*block);
    vec_free(&builder.blocks);
    table_free(&builder.strings);
    table_free(&builder.functions);
    locations_free(&builder.locations);
    return error;
}
