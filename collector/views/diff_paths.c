#include "collector/views/diff_paths.h"

#include "collector/profile/locations.h"
#include "collector/util/demangle.h"

enum {
    TIME_DIGITS = 6
};

struct frame_key {
    uint32_t kind, name, file;
};

struct both_ns {
    double of_side[2];
};

static uint32_t frame_id(struct diff_frames *frames, uint32_t kind, const char *name,
                         const char *file)
{
    struct frame_key key = {.kind = kind};

    key.name = table_intern(&frames->strings, name, strlen(name));
    key.file = table_intern(&frames->strings, file, strlen(file));
    return table_intern(&frames->table, &key, sizeof key);
}

uint32_t diff_kernel_frame(struct diff_frames *frames, const char *name)
{
    return frame_id(frames, AT_KERNEL, name, "");
}

static uint32_t frame_at(struct diff_frames *frames, const struct locations *locations, uint32_t id)
{
    const struct location *location = location_at(locations, id);
    const char *name = location_text(locations, location->name);
    const char *file = basename(location_text(locations, location->file));

    return frame_id(frames, location->kind, location->kind == AT_GRAPH ? "graph" : name,
                    location->kind == AT_PYTHON ? file : "");
}

/* From a kernel's name to how many times as often it was launched before. */
static void add_launch_ratios(struct table *ratios, const struct changes *changes)
{
    vec_each (change, changes)
        if (change->before && change->after && row_launches(change->after) > 0)
            *(double *)table_get(ratios, change->name, strlen(change->name)) =
                row_launches(change->before) / row_launches(change->after);
}

/* What makes a path's time comparable with the other side's, as compare.c does for kernels. */
static double scale_of(const struct diff *diff, int side, struct table *ratios,
                       const struct path *path)
{
    const struct profile *profile = &diff->profiles[side];

    if (diff->comparison.measure == BY_TOTAL)
        return 1;
    if (diff->comparison.measure == BY_STEP)
        return 1 / diff->sides[side].steps;

    const char *name =
        profile_kernel_name(profile, profile->variants.at[path->variant].fields.name);
    double ratio = *(const double *)table_get(ratios, name, strlen(name));
    return side ? ratio : ratio > 0;
}

static void add_side(struct table *sums, struct diff_frames *frames, const struct diff *diff,
                     int side, struct table *ratios)
{
    struct locations locations;
    struct ids known = {0}, key = {0}; /* the first has each location's frame */

    locations_init(&locations, &diff->profiles[side], true);
    vec_each (path, &diff->reports[side].estimate.paths) {
        double ns = path->gpu_ns * scale_of(diff, side, ratios, path);
        const struct ids *ids = locations_of(&locations, path);

        for (uint32_t id = (uint32_t)known.count; id < table_count(&locations.table); id++)
            vec_push(&known, frame_at(frames, &locations, id));
        key.count = 0;
        for (size_t i = 0; i < ids->count && ids->at[i] < known.count; i++)
            vec_push(&key, known.at[ids->at[i]]);
        if (ns > 0)
            ((struct both_ns *)table_get(sums, key.at, key.count * sizeof *key.at))
                ->of_side[side] += ns;
    }
    vec_free(&key);
    vec_free(&known);
    locations_free(&locations);
}

void put_diff_paths(struct json *json, struct diff_frames *frames, const struct diff *diff)
{
    struct table sums = {.value_size = sizeof(struct both_ns)};
    struct table ratios = {.value_size = sizeof(double)};

    add_launch_ratios(&ratios, &diff->comparison.changes);
    add_launch_ratios(&ratios, &diff->comparison.unchanged);
    for (int side = 0; side < 2; side++)
        add_side(&sums, frames, diff, side, &ratios);
    json_begin_array(json, "paths");
    table_each (path, &sums) {
        const struct both_ns *ns = table_value(&sums, path);
        const uint32_t *ids = table_key(&sums, path);

        json_break_line(json);
        json_begin_array(json, NULL);
        json_significant(json, NULL, ns->of_side[0], TIME_DIGITS);
        json_significant(json, NULL, ns->of_side[1], TIME_DIGITS);
        for (size_t i = 0; i < table_key_size(&sums, path) / sizeof *ids; i++)
            json_uint(json, NULL, ids[i]);
        json_end_array(json);
    }
    json_end_array(json);
    table_free(&ratios);
    table_free(&sums);
}

void put_diff_frames(struct json *json, struct diff_frames *frames)
{
    json_begin_array(json, "frames");
    table_each (id, &frames->table) {
        const struct frame_key *frame = table_key(&frames->table, id);
        const char *name = table_key(&frames->strings, frame->name);
        char *short_name = has_cxx_name(frame->kind) ? shorten(name) : format_text("%s", name);

        json_break_line(json);
        json_begin_object(json, NULL);
        json_string(json, "kind", location_kind_name(frame->kind));
        json_string(json, "name", name);
        json_string(json, "short_name", short_name);
        json_string(json, "file", table_key(&frames->strings, frame->file));
        json_end_object(json);
        free(short_name);
    }
    json_end_array(json);
    table_free(&frames->strings);
    table_free(&frames->table);
}
