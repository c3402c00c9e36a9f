/* The report as one page that needs no network. Data goes in as JSON; page/page.js draws it. */
#include "collector/profile/holders.h"
#include "collector/profile/locations.h"
#include "collector/util/demangle.h"
#include "collector/util/embed.h"
#include "collector/util/json.h"
#include "collector/views/page_template.h"
#include "collector/views/timeline_json.h"
#include "collector/views/views.h"

EMBED(page_html, "collector/views/page/page.html");
EMBED(page_js, "collector/views/page/page.js");
EMBED(advice_js, "collector/views/page/advice.js");
EMBED(steps_js, "collector/views/page/steps.js");
EMBED(ranks_js, "collector/views/page/ranks.js");
EMBED(hardware_js, "collector/views/page/hardware.js");
EMBED(incidents_js, "collector/views/page/incidents.js");
EMBED(inside_js, "collector/views/page/inside.js");
EMBED(timeline_js, "collector/views/page/timeline.js");
EMBED(flame_graph_css, "third_party/d3-flame-graph/bundle.min.css");
EMBED(flame_graph_js, "third_party/d3-flame-graph/bundle.min.js");

static void put_location(struct json *json, const struct locations *locations, uint32_t id,
                         bool full_names)
{
    static const char *const kinds[] = {"process", "range",  "native", "python",
                                        "graph",   "kernel", "module", "phase"};
    const struct location *location = location_at(locations, id);
    const char *name = location_text(locations, location->name);
    bool is_cxx = location->kind == AT_NATIVE || location->kind == AT_KERNEL;
    char *shown = is_cxx && !full_names ? shorten(name) : format_text("%s", name);

    json_break_line(json);
    json_begin_object(json, NULL);
    json_string(json, "kind", kinds[location->kind]);
    json_uint(json, "line", location->line);
    json_string(json, "name", name);
    json_string(json, "shown", shown);
    json_string(json, "file", location_text(locations, location->file ?: location->module));
    json_end_object(json);
    free(shown);
}

/* Each path is its time or bytes, and then its locations, outermost first. Frees the table. */
static void put_sums(struct json *json, const char *key, struct table *paths)
{
    json_begin_array(json, key);
    table_each (path, paths) {
        const uint32_t *ids = table_key(paths, path);

        json_break_line(json);
        json_begin_array(json, NULL);
        json_rounded(json, NULL, *(const double *)table_value(paths, path));
        for (size_t i = 0; i < table_key_size(paths, path) / sizeof *ids; i++)
            json_uint(json, NULL, ids[i]);
        json_end_array(json);
    }
    json_end_array(json);
    table_free(paths);
}

static void put_paths(FILE *out, const struct report *report, bool full_names)
{
    struct table paths = {.value_size = sizeof(double)};
    struct paths holders = holder_paths(report->estimate.profile);
    struct locations locations;
    struct json *json = json_new(out);

    locations_init(&locations, report->estimate.profile, true);
    json_begin_object(json, NULL);
    json_bool(json, "full_names", full_names);
    locations_sum_paths(&locations, &report->estimate.paths, &paths);
    put_sums(json, "paths", &paths);
    vec_each (use, &report->uses)
        locations_sum_paths(&locations, &use->idle_paths, &paths);
    put_sums(json, "idle_paths", &paths);
    locations_sum_paths(&locations, &holders, &paths);
    put_sums(json, "memory_paths", &paths);
    vec_free(&holders);
    json_begin_array(json, "locations");
    table_each (id, &locations.table)
        put_location(json, &locations, id, full_names);
    json_end_array(json);
    json_end_object(json);
    json_free(json);
    locations_free(&locations);
}

int view_html_with_end(FILE *out, const struct report *report, const struct view_options *options,
                       page_end_writer *put_end, void *context)
{
    const char *rest = put_until_marker(out, page_html);

    fputs(flame_graph_css, out);
    put_page_style(out);
    rest = put_until_marker(out, rest);
    view_json(out, report, options);
    rest = put_until_marker(out, rest);
    put_paths(out, report, options->full_names);
    rest = put_until_marker(out, rest);
    put_timeline_json(out, report->estimate.profile, options->full_names);
    rest = put_until_marker(out, rest);
    fputs(flame_graph_js, out);
    rest = put_until_marker(out, rest);
    put_page_basics(out);
    fputs(page_js, out);
    fputs(advice_js, out);
    fputs(steps_js, out);
    fputs(ranks_js, out);
    fputs(hardware_js, out);
    fputs(incidents_js, out);
    fputs(inside_js, out);
    fputs(timeline_js, out);
    rest = put_until_marker(out, rest);
    if (put_end)
        put_end(out, context);
    fputs(rest, out);
    return 0;
}

int view_html(FILE *out, const struct report *report, const struct view_options *options)
{
    return view_html_with_end(out, report, options, NULL, NULL);
}
