#include "collector/serve/live_view.h"

#include "collector/import/input.h"
#include "collector/profile/load.h"
#include "collector/serve/tail.h"

#define REFUSE(view, code, ...)                                                                    \
    ((view)->status = (code), (void)snprintf((view)->problem, sizeof(view)->problem, __VA_ARGS__))
#define NOTICE(view, ...) snprintf((view)->notice, sizeof(view)->notice, __VA_ARGS__)

#define NO_STORE "gputap serve keeps more only if it is started with --store DIR."
#define SLACK_SECONDS 2 /* a segment's last measurements may be this much later than its end */

bool live_view_store_span(const struct live_view *view, double *from, double *to)
{
    *from = *to = 0;
    vec_each (entry, &view->stored) {
        if (entry->is_timeline)
            continue;
        *from = *from ?: entry->started;
        *to = MAX((double)entry->written, entry->started);
    }
    return *from > 0;
}

static char *path_of(const struct live_view *view, const struct store_entry *entry)
{
    return format_text("%s/%s", view->order->store, entry->name);
}

/* Only a name that the store has listed is ever opened. */
static void load_timeline(struct live_view *view)
{
    struct excerpt *excerpt = &view->excerpt;

    vec_each (entry, &view->stored) {
        if (!entry->is_timeline || strcmp(entry->name, view->order->query.timeline) != 0)
            continue;

        char *path = path_of(view, entry);
        if (profile_load(&excerpt->profile, path))
            REFUSE(view, 500, "The timeline %s cannot be read; `gputap report` says why.", path);
        excerpt->from_unix_ns = excerpt->profile.started_unix_ns;
        excerpt->to_unix_ns = excerpt->from_unix_ns + excerpt->profile.duration_ns;
        free(path);
        return;
    }
    REFUSE(view, 404, "The store has no timeline called %s. It may have been removed to make room.",
           view->order->query.timeline);
}

/* A file's time is later than its end if it has been copied, so the next one's start counts too. */
double live_view_end_of(const struct live_view *view, const struct store_entry *segment)
{
    double end = (double)segment->written + 1; /* which is rounded down */

    for (const struct store_entry *next = segment + 1; next < view->stored.at + view->stored.count;
         next++)
        if (!next->is_timeline)
            return MIN(end, next->started);
    return end;
}

static void load_segments(struct live_view *view)
{
    struct excerpt *excerpt = &view->excerpt;
    double from = to_seconds(excerpt->from_unix_ns), to = to_seconds(excerpt->to_unix_ns);

    vec_each (entry, &view->stored) {
        if (entry->is_timeline || entry->started > to ||
            live_view_end_of(view, entry) + SLACK_SECONDS < from)
            continue;

        char *path = path_of(view, entry);
        if (input_read(path, excerpt_feed, excerpt))
            NOTICE(view, "%s cannot be read, and is left out.", path);
        free(path);
    }
}

static void load_tail(struct live_view *view, int tail)
{
    const struct page_order *order = view->order;
    struct excerpt *excerpt = &view->excerpt;

    if (order->tail_from_unix_ns > excerpt->from_unix_ns) {
        excerpt->from_unix_ns = MIN(order->tail_from_unix_ns, excerpt->to_unix_ns);
        NOTICE(view, "Only the last %.0f s are in memory. %s",
               to_seconds(excerpt->to_unix_ns - excerpt->from_unix_ns),
               *order->store ? "The store cannot be written; the collector's log says why."
                             : NO_STORE);
    }

    int error = tail_read_copy(tail, excerpt_feed, excerpt);
    if (error)
        REFUSE(view, 500, "The latest records cannot be read: %s.", strerror(-error));
}

static bool was_any_heard(const struct profile *profile)
{
    vec_each (process, &profile->processes)
        if (process->kept && process->heard.end > 0)
            return true;
    return false;
}

static void explain_emptiness(struct live_view *view)
{
    const struct page_query *query = &view->order->query;
    double at = (double)query->at, from, to;

    if (!live_view_store_span(view, &from, &to))
        REFUSE(view, 404, "The store has no recording yet.");
    else if (at < from)
        REFUSE(view, 404, "%s is before the store's oldest recording, which begins at %s.",
               as_utc(at).text, as_utc(from).text);
    else
        REFUSE(view, 404,
               "Nothing was recorded from %s to %s: no process was being collected, or the "
               "collector was not running.",
               as_utc(at - (double)query->span_seconds).text, as_utc(at).text);
}

static void load_span(struct live_view *view, int tail)
{
    if (tail >= 0)
        load_tail(view, tail);
    else
        load_segments(view);
    excerpt_finish(&view->excerpt);
    if (view->order->query.at && !was_any_heard(&view->excerpt.profile))
        explain_emptiness(view);
}

void live_view_load(struct live_view *view, const struct page_order *order, int tail)
{
    const struct page_query *query = &order->query;
    uint64_t to_unix_ns = query->at ? (uint64_t)query->at * NS_PER_S : order->now_unix_ns;

    *view = (struct live_view){.order = order, .status = 200};
    excerpt_init(&view->excerpt, to_unix_ns - (uint64_t)query->span_seconds * NS_PER_S, to_unix_ns,
                 !query->at);

    int error = *order->store ? store_list(order->store, &view->stored) : 0;
    if (*query->problem)
        REFUSE(view, 400, "%s", query->problem);
    else if (tail < 0 && !*order->store)
        REFUSE(view, 404, "There is only the last minute to show. " NO_STORE);
    else if (tail < 0 && error)
        REFUSE(view, 500, "The store cannot be read: %s.", strerror(-error));
    else if (*query->timeline)
        load_timeline(view);
    else
        load_span(view, tail);
    if (!*view->problem)
        return;
    excerpt_free(&view->excerpt);
    excerpt_init(&view->excerpt, to_unix_ns, to_unix_ns, true);
    excerpt_finish(&view->excerpt);
}

void live_view_free(struct live_view *view)
{
    excerpt_free(&view->excerpt);
    vec_free(&view->stored);
}
