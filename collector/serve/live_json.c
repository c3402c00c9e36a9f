#include "collector/serve/live_json.h"

#include <math.h>

#include "collector/util/json.h"

enum {
    MOST_TIMELINES = 200 /* the latest */
};

/* Null for 0. */
static void put_moment(struct json *json, const char *key, double unix_time)
{
    json_fixed(json, key, unix_time ?: NAN, 3);
}

/* The end of the span before the one that ends `at`, past any gap in the store; or 0. */
static double find_earlier(const struct live_view *view, double at, double span)
{
    double earlier = 0;

    vec_each (entry, &view->stored)
        if (!entry->is_timeline && entry->started < at - span)
            earlier = MIN(at - span, live_view_end_of(view, entry));
    return floor(earlier);
}

/* Likewise the span after it; or 0 if that is the present. */
static double find_later(const struct live_view *view, double at, double span)
{
    vec_each (entry, &view->stored) {
        double later = ceil(MAX(at, entry->started)) + span;

        if (!entry->is_timeline && live_view_end_of(view, entry) > at)
            return later < to_seconds(view->order->now_unix_ns) ? later : 0;
    }
    return 0;
}

static void put_store(struct json *json, const struct live_view *view)
{
    double at = floor(to_seconds(view->excerpt.to_unix_ns)), from, to;
    double span = (double)view->order->query.span_seconds;
    size_t timelines = 0;

    live_view_store_span(view, &from, &to);
    json_begin_object(json, "store");
    put_moment(json, "from", from);
    put_moment(json, "to", to);
    put_moment(json, "earlier", find_earlier(view, at, span));
    put_moment(json, "later", find_later(view, at, span));
    json_begin_array(json, "timelines");
    for (size_t i = view->stored.count; i-- > 0 && timelines < MOST_TIMELINES;) {
        if (!view->stored.at[i].is_timeline)
            continue;
        json_begin_object(json, NULL);
        json_string(json, "name", view->stored.at[i].name);
        put_moment(json, "started", view->stored.at[i].started);
        json_end_object(json);
        timelines++;
    }
    json_end_array(json);
    json_end_object(json);
}

static void put_process(struct json *json, const struct excerpt *excerpt,
                        const struct profiled_process *process)
{
    static const char *const states[] = {
        [STATE_RUNNING] = "running", [STATE_ENDED] = "ended", [STATE_SILENT] = "silent"};
    const struct profile *profile = &excerpt->profile;
    double heard = to_seconds(excerpt->from_unix_ns) + (double)process->heard.end / 1e9;

    json_break_line(json);
    json_begin_object(json, NULL);
    json_uint(json, "pid", process->pid);
    json_string(json, "name", profile_text(profile, process->name));
    json_begin_object(json, "labels");
    for (uint32_t i = 0; i < process->label_count; i++)
        json_string(json, profile_text(profile, process->labels[i].name),
                    profile_text(profile, process->labels[i].value));
    json_end_object(json);
    json_string(json, "state", states[excerpt_state_of(excerpt, process)]);
    json_bool(json, "ended_abruptly", process->flags & PROCESS_ENDED_ABRUPTLY);
    put_moment(json, "heard", process->heard.end ? heard : 0);
    json_end_object(json);
}

void put_live_json(FILE *out, const struct live_view *view, double refresh_seconds)
{
    const struct page_query *query = &view->order->query;
    const struct excerpt *excerpt = &view->excerpt;
    struct json *json = json_new(out);

    json_begin_object(json, NULL);
    json_bool(json, "is_live", live_view_is_live(view));
    put_moment(json, "at", (double)query->at);
    json_int(json, "span", query->span_seconds);
    json_string(json, "timeline", query->timeline);
    put_moment(json, "from", to_seconds(excerpt->from_unix_ns));
    put_moment(json, "to", to_seconds(excerpt->to_unix_ns));
    json_fixed(json, "refresh", refresh_seconds, 3);
    json_string(json, "problem", view->problem);
    json_string(json, "notice", view->notice);
    if (*view->order->store)
        put_store(json, view);
    json_begin_array(json, "processes");
    vec_each (process, &excerpt->profile.processes)
        if (process->kept && !*query->timeline)
            put_process(json, excerpt, process);
    json_end_array(json);
    json_end_object(json);
    json_free(json);
}
