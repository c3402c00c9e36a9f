#include "collector/serve/look_back.h"

#include <ctype.h>

#include "collector/util/fail.h"
#include "collector/util/units.h"
#include "common/values.h"

#define DEFAULT_FACTOR 1.5
#define LEAST_FACTOR 1.1
#define DEFAULT_SECONDS 30
#define LONGEST_STEP_NS (86400 * NS_PER_S)

/* 2, 2x or off, which gives 0. */
static bool parse_factor(const char *text, double *factor)
{
    size_t length;
    const char *start = value_trim(text, &length);
    char *number =
        format_text("%.*s", (int)length - (length && tolower(start[length - 1]) == 'x'), start);
    bool is_valid = !parse_number(number, factor) && *factor >= LEAST_FACTOR;

    free(number);
    *factor = is_valid ? *factor : 0;
    return is_valid || value_is(text, "off");
}

int look_back_init(struct look_back *look_back, const struct serve_options *options)
{
    double factor = DEFAULT_FACTOR, seconds = options->look_back_seconds ?: DEFAULT_SECONDS;
    bool has_store = options->store && *options->store;

    if (options->look_back && !parse_factor(options->look_back, &factor))
        return fail(-EINVAL, "--look-back \"%s\": expected a factor of %g or more, or off",
                    options->look_back, LEAST_FACTOR);
    if (seconds < 1 || seconds > 3600)
        return fail(-EINVAL, "--look-back-after must be from 1s to 1h");
    if (factor && !options->store && (options->look_back || options->look_back_seconds))
        return fail(-EINVAL, "--look-back%s needs --store DIR", options->look_back ? "" : "-after");
    *look_back = (struct look_back){.rule = {has_store ? factor : 0, seconds * 1e9}};
    return 0;
}

/* A visit slows the steps that are in it, whoever has asked for it. */
static void watch_steps(struct step_watch *watch, const struct slowdown_rule *rule,
                        const struct event *event)
{
    struct gputap_step step;

    if (watch->instance != event->instance)
        *watch = (struct step_watch){.instance = event->instance};
    if (event->kind == EVENT_STATUS) {
        watch->flags = event->status.flags;
        return;
    }
    for (size_t i = 0; i < event->count && !is_visited(watch->flags); i++) {
        event_element(event, i, &step, sizeof step);
        if (step.duration_ns <= LONGEST_STEP_NS)
            slowdown_take_step(&watch->slowdown, rule, event->steps.anchor,
                               (double)step.duration_ns);
    }
}

static void take_event(void *context, const struct event *event)
{
    struct look_back *look_back = context;
    struct listener rotation = rotation_listener(look_back->rotation);

    rotation.event(rotation.context, event);
    if (look_back->snapshot)
        snapshot_take_event(look_back->snapshot, event);
    if (event->kind != EVENT_STATUS && event->kind != EVENT_STEPS)
        return;

    struct registry_entry *entry = registry_find(look_back->rotation->registry, (pid_t)event->pid);
    if (entry)
        watch_steps(&entry->watch, &look_back->rule, event);
}

static void take_losses(void *context, uint32_t pid, const struct gputap_losses *losses)
{
    struct listener rotation = rotation_listener(((struct look_back *)context)->rotation);

    rotation.losses(rotation.context, pid, losses);
}

struct listener look_back_start(struct look_back *look_back, struct session *session,
                                struct rotation *rotation)
{
    look_back->session = session;
    look_back->rotation = rotation;
    return look_back->rule.factor ? (struct listener){take_event, take_losses, look_back}
                                  : rotation_listener(rotation);
}

/* "PID 917 (command=python3 rank=1)", with every label that is known. The caller frees it. */
static char *title_of(const struct registry_entry *entry)
{
    const char *gap = "";
    char *text;
    size_t size;
    FILE *out = open_text(&text, &size);

    fprintf(out, "PID %d (", entry->pid);
    for (enum label_id label = LABEL_PID + 1; label < LABELS; label++) {
        if (!*entry->labels.values[label])
            continue;
        fprintf(out, "%s%s=%.64s", gap, label_names[label], entry->labels.values[label]);
        gap = " ";
    }
    fputc(')', out);
    close_text(out);
    return text;
}

static char *heading_of(const struct registry_entry *entry)
{
    const struct slowdown *slowdown = &entry->watch.slowdown;
    char *title = title_of(entry);
    char *text = format_text("steps of %s slowed from %s to %s", title,
                             as_time(slowdown->before_ns).text, as_time(slowdown->now_ns).text);

    free(title);
    return text;
}

static bool have_same(const struct labels *one, const struct labels *other, enum label_id label)
{
    return strcmp(one->values[label], other->values[label]) == 0;
}

/* Ranks may each have a pod of their own. Workers without ranks, as of an LLM server, share one. */
static bool may_share_job(const struct labels *one, const struct labels *other)
{
    bool has_rank = *one->values[LABEL_RANK];

    return has_rank == (*other->values[LABEL_RANK] != '\0') &&
           have_same(one, other, LABEL_NAMESPACE) && have_same(one, other, LABEL_SLURM_JOB) &&
           (has_rank || have_same(one, other, LABEL_POD));
}

static void acknowledge(struct registry_entry *entry)
{
    entry->watch.slowdown.is_due = false;
    entry->slowdowns++;
}

/* Adds the ranks that have slowed with the first. Returns how many there are, with room or not. */
static size_t gather_ranks(struct look_back *look_back,
                           struct registry_entry *ranks[static MOST_SUBJECTS])
{
    size_t count = 1;

    vec_each (each, &look_back->rotation->registry->entries) {
        struct registry_entry *entry = *each;

        if (entry == ranks[0] || entry->ended_ns ||
            !may_share_job(&ranks[0]->labels, &entry->labels))
            continue;
        if (!entry->watch.slowdown.is_due)
            slowdown_follow(&entry->watch.slowdown, &look_back->rule);
        if (!entry->watch.slowdown.is_due)
            continue;
        acknowledge(entry);
        if (count < MOST_SUBJECTS)
            ranks[count] = entry;
        count++;
    }
    return count;
}

static void begin(struct look_back *look_back, struct registry_entry *entry)
{
    struct registry_entry *ranks[MOST_SUBJECTS] = {entry};

    acknowledge(entry);
    if (!slowdown_goes_on(&entry->watch.slowdown, &look_back->rule)) {
        char *heading = heading_of(entry);

        say("%s; no timeline was saved: the slowdown was over before its turn came", heading);
        free(heading);
        return;
    }
    look_back->ranks = gather_ranks(look_back, ranks);

    size_t count = MIN(look_back->ranks, MOST_SUBJECTS);
    for (size_t i = 0; i < count; i++)
        look_back->headings[i] = heading_of(ranks[i]);
    look_back->snapshot = snapshot_new(look_back->session, look_back->rotation, ranks, count,
                                       entry->watch.slowdown.now_ns);
}

static void log_saved(const struct look_back *look_back)
{
    const struct snapshot *snapshot = look_back->snapshot;
    char ranks[96] = "";

    if (look_back->ranks > 1)
        snprintf(ranks, sizeof ranks, " of %zu of the %zu processes that slowed together",
                 snapshot->traced, look_back->ranks);
    say("%s; a timeline%s is in %s; %s", look_back->headings[0], ranks, snapshot->path,
        look_back->finding.text);
}

static void end(struct look_back *look_back)
{
    struct snapshot *snapshot = look_back->snapshot;

    if (snapshot->path)
        log_saved(look_back);
    for (size_t i = 0; i < snapshot->subjects.count; i++) {
        const struct subject *subject = &snapshot->subjects.at[i];

        if (subject->why_left_out)
            say("%s; no timeline was saved: %s", look_back->headings[i], subject->why_left_out);
        subject->entry->slowdown_timelines += !subject->why_left_out;
        free(look_back->headings[i]);
    }
    snapshot_free(snapshot);
    look_back->snapshot = NULL;
    look_back->finding = (struct top_finding){0};
}

static void tend(struct look_back *look_back)
{
    if (!snapshot_poll(look_back->snapshot))
        return;
    if (look_back->snapshot->path && !look_back->finding.deadline_ns)
        top_finding_start(&look_back->finding, look_back->snapshot->path);
    if (top_finding_poll(&look_back->finding))
        end(look_back);
}

void look_back_poll(struct look_back *look_back)
{
    if (look_back->snapshot)
        tend(look_back);
    vec_each (entry, &look_back->rotation->registry->entries)
        if (!look_back->snapshot && !look_back->session->stopping_since_ns &&
            (*entry)->watch.slowdown.is_due)
            begin(look_back, *entry);
}

void look_back_finish(struct look_back *look_back)
{
    if (!look_back->snapshot)
        return;
    snapshot_stop(look_back->snapshot);
    top_finding_stop(&look_back->finding, "the collector was stopped");
    end(look_back);
}
