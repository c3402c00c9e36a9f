#include "collector/views/page_stacks.h"

#include "collector/profile/holders.h"
#include "collector/profile/locations.h"
#include "collector/profile/source.h"
#include "collector/util/demangle.h"
#include "collector/util/json.h"

/* Stacks share their outer frames, so they form a tree. Node 0 is the empty stack. */
struct node {
    uint32_t parent, location;
};

/* What decides a path's frames, in whichever process it is. */
struct frames_key {
    uint32_t stack, variant, graph_id, is_guessed;
};

struct known_frames {
    uint32_t node, line;
    bool is_set;
};

struct row_id {
    uint32_t process, node, line;
};

struct row_sums {
    double value, launches, samples;
};

struct writer {
    struct json *json;
    const struct profile *profile;
    struct locations locations;
    struct table nodes; /* struct node */
    struct table lines; /* struct symbol */
    struct table known; /* struct frames_key to struct known_frames */
    struct table rows;  /* struct row_id to struct row_sums */
};

/* The page adds the frames for processes and groups itself. */
static uint32_t node_of(struct writer *writer, const struct path *path)
{
    const struct ids *locations = locations_of(&writer->locations, path);
    uint32_t id = 0;

    vec_each (location, locations)
        if (location_at(&writer->locations, *location)->kind != AT_PROCESS)
            id = table_intern(&writer->nodes, &(struct node){id, *location}, sizeof(struct node));
    return id;
}

static struct row_id row_of(struct writer *writer, const struct path *path)
{
    struct frames_key key = {path->stack, path->variant, path->graph_id, path->is_guessed};
    struct known_frames *known = table_get(&writer->known, &key, sizeof key);

    if (!known->is_set) {
        struct symbol line = source_or_range(writer->profile, path->stack);

        *known = (struct known_frames){node_of(writer, path),
                                       table_intern(&writer->lines, &line, sizeof line), true};
    }
    return (struct row_id){path->process, known->node, known->line};
}

static void add_paths(struct writer *writer, const struct paths *paths)
{
    vec_each (path, paths) {
        struct row_id id = row_of(writer, path);
        struct row_sums *sums = table_get(&writer->rows, &id, sizeof id);

        sums->value += path->gpu_ns;
        sums->launches += path->launches;
        sums->samples += (double)path->samples;
    }
}

/* Writes the paths that have been added, and forgets them. */
static void put_rows(struct writer *writer, const char *key)
{
    struct json *json = writer->json;

    json_break_line(json);
    json_begin_array(json, key);
    table_each (row, &writer->rows) {
        const struct row_id *id = table_key(&writer->rows, row);
        const struct row_sums *sums = table_value(&writer->rows, row);

        json_begin_array(json, NULL);
        json_uint(json, NULL, id->process);
        json_uint(json, NULL, id->node);
        json_rounded(json, NULL, sums->value);
        json_significant(json, NULL, sums->launches, 10);
        json_rounded(json, NULL, sums->samples);
        json_uint(json, NULL, id->line);
        json_end_array(json);
    }
    json_end_array(json);
    table_free(&writer->rows);
}

static void put_nodes(struct json *json, const struct table *nodes)
{
    json_break_line(json);
    json_begin_array(json, "to_parent");
    table_each (id, nodes)
        json_uint(json, NULL, id ? id - ((const struct node *)table_key(nodes, id))->parent : 0);
    json_end_array(json);
    json_break_line(json);
    json_begin_array(json, "place_of");
    table_each (id, nodes)
        json_uint(json, NULL, ((const struct node *)table_key(nodes, id))->location);
    json_end_array(json);
}

static void put_place(struct json *json, const char *kind, const char *name, bool is_cxx,
                      const char *file, uint32_t line)
{
    char *short_name = is_cxx ? shorten(name) : NULL;

    json_break_line(json);
    json_begin_object(json, NULL);
    json_string(json, "kind", kind);
    json_string(json, "name", name);
    if (short_name && strcmp(short_name, name) != 0)
        json_string(json, "short_name", short_name);
    json_string(json, "file", file);
    json_uint(json, "line", line);
    json_end_object(json);
    free(short_name);
}

static void put_places(struct json *json, const struct locations *locations)
{
    json_begin_array(json, "places");
    table_each (id, &locations->table) {
        const struct location *at = location_at(locations, id);

        put_place(json, location_kind_name(at->kind), location_text(locations, at->name),
                  has_cxx_name(at->kind), location_text(locations, at->file ?: at->module),
                  at->line);
    }
    json_end_array(json);
}

static void put_lines(const struct writer *writer)
{
    json_begin_array(writer->json, "lines");
    table_each (id, &writer->lines) {
        const struct symbol *source = table_key(&writer->lines, id);
        bool is_line = source->line != 0;

        put_place(writer->json, is_line ? "line" : "range",
                  profile_text(writer->profile, source->function), is_line,
                  is_line ? profile_text(writer->profile, source->file) : "", source->line);
    }
    json_end_array(writer->json);
}

void put_stacks_json(FILE *out, const struct report *report, bool full_names)
{
    const struct profile *profile = report->estimate.profile;
    struct paths holders = holder_paths(profile);
    struct writer writer = {.json = json_new(out),
                            .profile = profile,
                            .known.value_size = sizeof(struct known_frames),
                            .rows.value_size = sizeof(struct row_sums)};

    locations_init(&writer.locations, profile, true);
    table_intern(&writer.nodes, &(struct node){NO_ID, 0}, sizeof(struct node));
    json_begin_object(writer.json, NULL);
    json_bool(writer.json, "full_names", full_names);
    add_paths(&writer, &report->estimate.paths);
    put_rows(&writer, "gpu");
    vec_each (use, &report->uses)
        add_paths(&writer, &use->idle_paths);
    put_rows(&writer, "idle");
    add_paths(&writer, &holders);
    put_rows(&writer, "memory");
    put_nodes(writer.json, &writer.nodes);
    put_places(writer.json, &writer.locations);
    put_lines(&writer);
    json_end_object(writer.json);

    json_free(writer.json);
    vec_free(&holders);
    locations_free(&writer.locations);
    table_free(&writer.nodes);
    table_free(&writer.lines);
    table_free(&writer.known);
}
