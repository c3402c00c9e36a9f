#include "collector/views/step_json.h"

#include <math.h>

#include "collector/advice/idle.h"
#include "collector/views/advice_json.h"

enum {
    MOST_IDLE_LINES = 20
};

static void put_anchor(struct json *json, const struct profile *profile,
                       const struct anchor_fields *anchor)
{
    bool is_graph = anchor->kind == GPUTAP_ANCHOR_GRAPH || anchor->kind == GPUTAP_ANCHOR_ANY_GRAPH;

    json_begin_object(json, "anchor");
    json_string(json, "kind",
                is_graph                              ? "graph"
                : anchor->kind == GPUTAP_ANCHOR_RANGE ? "range"
                                                      : "kernel");
    json_string(json, "name", is_graph ? NULL : profile_text(profile, anchor->name));
    json_end_object(json);
}

static void put_steps(struct json *json, const struct profile *profile,
                      const struct utilization *use)
{
    double mean_ns = mean_step_ns(use), known = use->is_idle_known ? 1 : NAN;
    char key[32];

    json_break_line(json);
    json_begin_object(json, "steps");
    json_rounded(json, "count", use->step_count);
    json_bool(json, "counted_by_time", use->is_counted_by_time);
    json_rounded(json, "timed", use->steps->count);
    json_significant(json, "per_second", 1e9 / mean_ns, 6);
    json_rounded(json, "mean_ns", mean_ns);
    json_rounded(json, "p50_ns", step_quantile(use->steps, 0.5));
    json_rounded(json, "p99_ns", step_quantile(use->steps, 0.99));
    json_rounded(json, "gpu_ns", known * step_busy_ns(use));
    json_rounded(json, "idle_ns", known * (mean_ns - step_busy_ns(use)));
    for (enum phase phase = 0; phase < PHASES; phase++) {
        snprintf(key, sizeof key, "%s_ns", phase_names[phase]);
        json_rounded(json, key, known * step_phase_ns(use, phase));
    }
    json_rounded(json, "warm_up_ns", use->warm_up_ns);
    put_anchor(json, profile, &use->steps->anchor);
    json_end_object(json);
}

void put_steps_json(struct json *json, const struct report *report, uint32_t process)
{
    const struct profile *profile = report->estimate.profile;
    const struct utilization *use = utilization_of(&report->uses, process);
    struct hot_lines lines = use ? hot_lines_of(profile, &use->idle_paths) : (struct hot_lines){0};

    if (use && use->steps)
        put_steps(json, profile, use);
    else
        json_string(json, "steps", NULL);
    json_fixed(json, "idle_share", use && use->is_idle_known ? idle_share(use) : NAN, 4);
    json_rounded(json, "idle_samples", use ? use->idle_samples : 0);
    json_begin_array(json, "idle_lines");
    for (size_t i = 0; use && i < MIN(lines.count, MOST_IDLE_LINES); i++) {
        json_break_line(json);
        json_begin_object(json, NULL);
        json_rounded(json, "idle_ns", lines.at[i].ns);
        json_fixed(json, "share", lines.at[i].ns / use->observed_ns, 4);
        put_source_json(json, profile, lines.at[i].stack);
        json_end_object(json);
    }
    json_end_array(json);
    vec_free(&lines);
}

void put_group_json(struct json *json, const struct profile *profile, uint32_t group)
{
    if (group)
        json_string(json, "group", profile_text(profile, group));
}

static void put_named(struct json *json, const struct profile *profile, const char *key,
                      const struct named_rows *rows)
{
    json_break_line(json);
    json_begin_array(json, key);
    vec_each (row, rows) {
        json_break_line(json);
        json_begin_object(json, NULL);
        json_string(json, "name", row->name);
        put_group_json(json, profile, row->group);
        json_rounded(json, "launches", row->launches);
        json_rounded(json, "gpu_ns", row->gpu_ns);
        json_end_object(json);
    }
    json_end_array(json);
}

void put_breakdown_json(struct json *json, const struct report *report)
{
    const struct profile *profile = report->estimate.profile;
    const struct breakdown *breakdown = &report->breakdown;

    json_break_line(json);
    json_rounded(json, "gpu_ns_with_own_line", breakdown->own_line_ns);
    json_begin_array(json, "modules");
    vec_each (row, &breakdown->modules) {
        json_break_line(json);
        json_begin_object(json, NULL);
        json_string(json, "path", row->path);
        json_string(json, "class", row->class_name);
        put_group_json(json, profile, row->group);
        json_rounded(json, "forward_ns", row->forward_ns);
        json_rounded(json, "backward_ns", row->backward_ns);
        json_end_object(json);
    }
    json_end_array(json);
    put_named(json, profile, "operators", &breakdown->operators);
    put_named(json, profile, "ranges", &breakdown->ranges);
}
