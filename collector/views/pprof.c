/* A gzipped pprof profile. Its ids run 1, 2, 3 in order, as Parca needs. */
#include "collector/views/pprof.h"

#include <math.h>
#include <unistd.h>
#include <zlib.h>

#include "collector/profile/holders.h"
#include "collector/profile/locations.h"
#include "collector/util/escape.h"
#include "collector/util/fail.h"
#include "collector/views/text_parts.h"
#include "collector/views/views.h"
#include "pprof.pb-c.h"

enum {
    GZIP_WINDOW_BITS = 15 + 16,
    MOST_STACKS_PER_KERNEL = 16, /* that get its PC samples */
    MOST_SAMPLE_TYPES = 4,
    MOST_DEVICES = 64,
    FRAMING_BYTES = 32, /* at most, around one entry of a table */
};

/* A sample's key is its number of labels, each label's name and value, then its locations. */
struct sample_values {
    double launches, gpu_ns, pc_samples, memory_bytes;
};

/* What is needed while the paths of one profile are added. */
struct source {
    struct pprof *pprof;
    struct locations locations;
    struct ids location_ids; /* the pprof's, for each of `locations` */
    struct ids key;
};

/* What is needed while the messages are made. */
struct packer {
    struct pprof *pprof;
    Pprof__Profile profile;
    VEC(void *) blocks; /* everything that the messages point to */
};

/* pprof prints these to terminals as they are, and servers refuse any that is not UTF-8. */
static uint32_t string(struct pprof *pprof, const char *text)
{
    char *printable = printable_text(text);
    uint32_t id = table_intern(&pprof->strings, printable, strlen(printable));

    free(printable);
    return id;
}

void pprof_init(struct pprof *pprof)
{
    *pprof = (struct pprof){.samples.value_size = sizeof(struct sample_values),
                            .most_samples = SIZE_MAX,
                            .most_bytes = SIZE_MAX};
    string(pprof, "");
}

void pprof_free(struct pprof *pprof)
{
    table_free(&pprof->strings);
    table_free(&pprof->functions);
    table_free(&pprof->locations);
    table_free(&pprof->samples);
    vec_free(&pprof->comments);
}

void pprof_comment(struct pprof *pprof, const char *text)
{
    uint32_t id = string(pprof, text);

    vec_each (known, &pprof->comments)
        if (*known == id)
            return;
    vec_push(&pprof->comments, id);
}

size_t pprof_bytes(const struct pprof *pprof)
{
    return pprof->strings.keys.count + pprof->samples.keys.count * 3 / 2 +
           FRAMING_BYTES * ((size_t)table_count(&pprof->strings) + table_count(&pprof->functions) +
                            table_count(&pprof->locations) + table_count(&pprof->samples));
}

static void source_init(struct source *source, struct pprof *pprof, const struct profile *profile)
{
    *source = (struct source){.pprof = pprof};
    locations_init(&source->locations, profile, true); /* pprof shortens names itself */
    vec_reserve(&source->location_ids, 1);
}

static void source_free(struct source *source)
{
    locations_free(&source->locations);
    vec_free(&source->location_ids);
    vec_free(&source->key);
}

static void add_label(struct source *source, const char *name, const char *value)
{
    vec_push(&source->key, string(source->pprof, name));
    vec_push(&source->key, string(source->pprof, value));
    source->key.at[0]++;
}

static void add_number_label(struct source *source, const char *name, uint32_t value)
{
    char text[16];

    snprintf(text, sizeof text, "%u", value);
    add_label(source, name, text);
}

static void add_labels(struct source *source, const struct path *path)
{
    const struct profile *profile = source->locations.profile;
    const struct profiled_process *process = &profile->processes.at[path->process];
    bool has_place = path->variant != NO_ID && !profile->variants.at[path->variant].is_name_only;
    const struct variant_fields *variant =
        has_place ? &profile->variants.at[path->variant].fields : NULL;
    const struct device_fields *gpu =
        has_place ? profile_device(profile, path->process, variant->device) : NULL;

    if (has_place && (!source->pprof->has_few_labels || variant->device < MOST_DEVICES))
        add_number_label(source, "cuda_device", variant->device);
    if (gpu && gpu->uuid)
        add_label(source, "gpu_uuid", profile_text(profile, gpu->uuid));
    if (source->pprof->has_few_labels)
        return;
    add_number_label(source, "pid", process->pid);
    for (uint32_t i = 0; i < process->label_count; i++)
        add_label(source, profile_text(profile, process->labels[i].name),
                  profile_text(profile, process->labels[i].value));
    if (has_place)
        add_number_label(source, "cuda_stream", variant->stream);
    if (path->graph_id)
        add_number_label(source, "cuda_graph", path->graph_id);
}

static uint32_t location_of(struct pprof *pprof, const char *name, const char *file,
                            uint32_t number)
{
    uint32_t function[] = {string(pprof, name), string(pprof, file)};
    uint32_t line[] = {table_intern(&pprof->functions, function, sizeof function), number};

    return table_intern(&pprof->locations, line, sizeof line);
}

static void take_new_locations(struct source *source)
{
    const struct locations *locations = &source->locations;

    while (source->location_ids.count < table_count(&locations->table)) {
        const struct location *from = location_at(locations, (uint32_t)source->location_ids.count);
        uint32_t id = location_of(source->pprof, location_text(locations, from->name),
                                  location_text(locations, from->file), from->line);

        vec_push(&source->location_ids, id);
    }
}

static void begin_key(struct source *source, const struct path *path)
{
    source->key.count = 0;
    vec_push(&source->key, 0);
    if (path)
        add_labels(source, path);
}

/* Ends the key with the path's locations, without the `skipped` innermost. */
static struct sample_values *find_sample(struct source *source, const struct path *path,
                                         size_t skipped)
{
    if (path) {
        const struct ids *ids = locations_of(&source->locations, path);

        take_new_locations(source);
        for (size_t i = ids->count - skipped; i-- > 0;)
            vec_push(&source->key, source->location_ids.at[ids->at[i]]);
    }
    return table_get(&source->pprof->samples, source->key.at,
                     source->key.count * sizeof *source->key.at);
}

static void add_path(struct source *source, const struct path *path)
{
    begin_key(source, path);

    struct sample_values *values = find_sample(source, path, 0);
    values->launches += path->launches;
    values->gpu_ns += path->gpu_ns;
}

size_t pprof_add(struct pprof *pprof, const struct profile *profile, const struct path *paths,
                 size_t count)
{
    struct source source;
    size_t added = 0;

    source_init(&source, pprof, profile);
    while (added < count && table_count(&pprof->samples) < pprof->most_samples &&
           pprof_bytes(pprof) < pprof->most_bytes)
        add_path(&source, &paths[added++]);
    source_free(&source);
    return added;
}

/* One kernel's heaviest launch stacks. */
struct launchers {
    const struct path *paths[MOST_STACKS_PER_KERNEL];
    size_t count;
    double gpu_ns;
};

/* CUPTI ties no sample to a launch, so stacks share a kernel's as they share its time. */
static void add_stall(struct source *source, const struct launchers *launchers, uint32_t leaf,
                      struct stall stall)
{
    double gpu_ns = 0, given = 0;

    for (size_t i = 0; i < MAX(launchers->count, 1); i++) {
        const struct path *path = launchers->paths[i];

        gpu_ns += path ? path->gpu_ns : 0;
        double samples = round(stall.samples * (gpu_ns ? gpu_ns / launchers->gpu_ns : 1)) - given;
        given += samples;
        if (!samples)
            continue;
        begin_key(source, path);
        add_label(source, "cuda_stall_reason",
                  profile_text(source->locations.profile, stall.reason));
        vec_push(&source->key, leaf);
        find_sample(source, path, 1)->pc_samples += samples;
    }
}

static void add_pc_samples(struct pprof *pprof, const struct estimate *estimate)
{
    const struct profile *profile = estimate->profile;
    struct source source;

    source_init(&source, pprof, profile);
    vec_each (pc_profile, &estimate->pc_profiles) {
        const char *name = profile_kernel_name(profile, pc_profile->function);
        struct launchers launchers = {0};

        vec_each (path, &estimate->paths) {
            if (profile->variants.at[path->variant].fields.name == pc_profile->function &&
                launchers.count < MOST_STACKS_PER_KERNEL) {
                launchers.paths[launchers.count++] = path;
                launchers.gpu_ns += path->gpu_ns;
            }
        }
        vec_each (spot, &pc_profile->spots) {
            uint32_t leaf = location_of(pprof, name, profile_text(profile, spot->file), spot->line);
            vec_each (stall, &spot->stalls)
                add_stall(&source, &launchers, leaf, *stall);
        }
    }
    pprof->has_pc_samples = estimate->pc_profiles.count;
    source_free(&source);
}

static void add_memory(struct pprof *pprof, const struct profile *profile)
{
    struct paths paths = holder_paths(profile);
    struct source source;

    source_init(&source, pprof, profile);
    vec_each (path, &paths) {
        begin_key(&source, path);
        find_sample(&source, path, 0)->memory_bytes += path->gpu_ns;
    }
    pprof->has_memory = paths.count;
    source_free(&source);
    vec_free(&paths);
}

static void *keep(struct packer *packer, size_t count, size_t size)
{
    void *block = allocate(count, size);

    vec_push(&packer->blocks, block);
    return block;
}

/* A repeated message field: `count` pointers, each to an empty message. */
static void *new_messages(struct packer *packer, const ProtobufCMessageDescriptor *type,
                          size_t count)
{
    void **pointers = keep(packer, count, sizeof *pointers + type->sizeof_message);
    char *messages = (char *)(pointers + count);

    for (size_t i = 0; i < count; i++) {
        pointers[i] = messages + i * type->sizeof_message;
        protobuf_c_message_init(type, pointers[i]);
    }
    return pointers;
}

static int64_t as_value(double value)
{
    return llround(CLAMP(value, 0, 9e18));
}

static void fill_sample(struct packer *packer, Pprof__Sample *sample, uint32_t id)
{
    const struct table *samples = &packer->pprof->samples;
    const struct sample_values *values = table_value(samples, id);
    const uint32_t *at = table_key(samples, id);
    const uint32_t *end = at + table_key_size(samples, id) / sizeof *at;

    sample->n_label = *at++;
    sample->label = new_messages(packer, &pprof__label__descriptor, sample->n_label);
    for (size_t i = 0; i < sample->n_label; i++) {
        sample->label[i]->key = *at++;
        sample->label[i]->str = *at++;
    }
    sample->location_id = keep(packer, (size_t)(end - at), sizeof(uint64_t));
    while (at < end)
        sample->location_id[sample->n_location_id++] = *at++ + 1;

    sample->n_value = packer->profile.n_sample_type;
    sample->value = keep(packer, MOST_SAMPLE_TYPES, sizeof(int64_t));
    sample->value[0] = as_value(values->launches);
    sample->value[1] = as_value(values->gpu_ns);
    sample->value[2] = as_value(values->pc_samples);
    sample->value[2 + packer->pprof->has_pc_samples] = as_value(values->memory_bytes);
}

static void fill_locations(struct packer *packer)
{
    const struct pprof *pprof = packer->pprof;
    Pprof__Profile *profile = &packer->profile;

    profile->n_location = table_count(&pprof->locations);
    profile->location = new_messages(packer, &pprof__location__descriptor, profile->n_location);
    table_each (id, &pprof->locations) {
        const uint32_t *line = table_key(&pprof->locations, id);
        Pprof__Location *location = profile->location[id];

        location->id = id + 1;
        location->mapping_id = 1;
        location->n_line = 1;
        location->line = new_messages(packer, &pprof__line__descriptor, 1);
        location->line[0]->function_id = line[0] + 1;
        location->line[0]->line = line[1];
    }

    profile->n_function = table_count(&pprof->functions);
    profile->function = new_messages(packer, &pprof__function__descriptor, profile->n_function);
    table_each (id, &pprof->functions) {
        const uint32_t *strings = table_key(&pprof->functions, id);
        profile->function[id]->id = id + 1;
        profile->function[id]->name = profile->function[id]->system_name = strings[0];
        profile->function[id]->filename = strings[1];
    }
}

/* The one mapping says that everything has its symbols, so that no reader looks for binaries. */
static void fill_header(struct packer *packer)
{
    Pprof__Profile *profile = &packer->profile;
    struct pprof *pprof = packer->pprof;

    profile->n_sample_type = 2U + pprof->has_pc_samples + pprof->has_memory;
    profile->sample_type = new_messages(packer, &pprof__value_type__descriptor, MOST_SAMPLE_TYPES);
    profile->sample_type[0]->type = string(pprof, "gpu_kernel_launches");
    profile->sample_type[0]->unit = string(pprof, "count");
    profile->sample_type[1]->type = string(pprof, "gpu_kernel_time");
    profile->sample_type[1]->unit = string(pprof, "nanoseconds");
    if (pprof->has_pc_samples) {
        profile->sample_type[2]->type = string(pprof, "gpu_pcsample");
        profile->sample_type[2]->unit = string(pprof, "count");
    }
    if (pprof->has_memory) {
        profile->sample_type[2 + pprof->has_pc_samples]->type = string(pprof, "gpu_memory");
        profile->sample_type[2 + pprof->has_pc_samples]->unit = string(pprof, "bytes");
    }
    profile->period_type = profile->sample_type[1];
    profile->period = 1;
    profile->default_sample_type = profile->period_type->type;

    profile->n_mapping = 1;
    profile->mapping = new_messages(packer, &pprof__mapping__descriptor, 1);
    Pprof__Mapping *mapping = profile->mapping[0];
    mapping->id = 1;
    mapping->filename = string(pprof, "gpu");
    mapping->has_functions = mapping->has_filenames = mapping->has_line_numbers = true;

    profile->comment = keep(packer, pprof->comments.count, sizeof(int64_t));
    vec_each (comment, &pprof->comments)
        profile->comment[profile->n_comment++] = *comment;
}

static size_t compress_messages(struct packer *packer, struct bytes *gzipped)
{
    size_t size = pprof__profile__get_packed_size(&packer->profile);
    z_stream stream = {0};

    if (size > INT32_MAX || deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
                                         GZIP_WINDOW_BITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        return 0;
    stream.next_in = keep(packer, size, 1);
    stream.avail_in = (uInt)pprof__profile__pack(&packer->profile, stream.next_in);
    stream.avail_out = (uInt)deflateBound(&stream, size);
    stream.next_out = vec_reserve(gzipped, stream.avail_out);
    deflate(&stream, Z_FINISH);
    gzipped->count = stream.total_out;
    deflateEnd(&stream);
    return size;
}

size_t pprof_pack(struct pprof *pprof, uint64_t start_unix_ns, uint64_t duration_ns,
                  struct bytes *gzipped)
{
    struct packer packer = {.pprof = pprof, .profile = PPROF__PROFILE__INIT};
    Pprof__Profile *profile = &packer.profile;

    profile->time_nanos = (int64_t)start_unix_ns;
    profile->duration_nanos = (int64_t)duration_ns;
    fill_header(&packer);
    fill_locations(&packer);
    profile->n_sample = table_count(&pprof->samples);
    profile->sample = new_messages(&packer, &pprof__sample__descriptor, profile->n_sample);
    table_each (id, &pprof->samples)
        fill_sample(&packer, profile->sample[id], id);
    profile->n_string_table = table_count(&pprof->strings);
    profile->string_table = keep(&packer, profile->n_string_table, sizeof(char *));
    table_each (id, &pprof->strings)
        profile->string_table[id] = (char *)table_key(&pprof->strings, id);

    size_t size = compress_messages(&packer, gzipped);
    vec_each (block, &packer.blocks)
        free(*block);
    vec_free(&packer.blocks);
    return size;
}

static void add_caveats(struct pprof *pprof, const struct report *report)
{
    char *losses;
    size_t size;
    FILE *text = open_text(&losses, &size);

    vec_each (note, &report->notes)
        pprof_comment(pprof, *note);
    put_losses(text, report->estimate.profile);
    close_text(text);
    losses[size - 1] = '\0';
    pprof_comment(pprof, losses);
    free(losses);
}

int view_pprof(FILE *out, const struct report *report, const struct view_options *options)
{
    const struct estimate *estimate = &report->estimate;
    const struct profile *profile = estimate->profile;
    struct bytes gzipped = {0};
    struct pprof pprof;
    int error = 0;

    (void)options;
    if (isatty(fileno(out)))
        return fail(-EINVAL, "pprof is binary; name a file with -o");
    pprof_init(&pprof);
    add_caveats(&pprof, report);
    pprof_add(&pprof, profile, estimate->paths.at, estimate->paths.count);
    add_pc_samples(&pprof, estimate);
    add_memory(&pprof, profile);
    if (pprof_pack(&pprof, profile->started_unix_ns, profile->duration_ns, &gzipped))
        fwrite(gzipped.at, 1, gzipped.count, out);
    else
        error = fail(-EFBIG, "the profile is too large for pprof; narrow it with a filter");
    vec_free(&gzipped);
    pprof_free(&pprof);
    return error;
}
