#include "agent/sources/steps/anchors.h"

#include <math.h>
#include <stdlib.h>

#include "common/base.h"

#define ANY_GRAPH_KEY 1

/* Launches a second. Marking makes a kernel's launch several times dearer, but not a graph's. */
#define FASTEST_KERNEL 2000.0
#define FASTEST_GRAPH 10000.0

/* The search in a program without a loop never ends, so it tries frequent kernels in turns. */
#define FASTEST_BETWEEN_TURNS 200.0
#define TURN_SECONDS 2.5
#define ROUND_SECONDS 10.0

#define TRIAL_PASSES 32
#define MOST_FAILURES 4 /* in one level */

/* Kernels and graphs that are launched about equally often. */
struct level {
    struct recurrence *best;
    unsigned members;
};

static uint64_t key_of(const struct site *site)
{
    return site->key.graph_id ? site->key.id : site->key.name;
}

/* For the worker. The thread may be writing the key of a site that is new, or is being reused. */
static bool has_key(const struct site *site)
{
    return site->head.launches && !site->retired_at;
}

static bool is_anchor_of(uint64_t key, const struct site *site)
{
    return key && (key == key_of(site) || (key == ANY_GRAPH_KEY && site->key.graph_id));
}

void anchor_mark(struct anchor *anchor, struct mark mark)
{
    uint64_t number = RELAXED(anchor->marked);

    SET_RELAXED(anchor->marks[number % MARKS].ns, mark.ns);
    SET_RELAXED(anchor->marks[number % MARKS].launches, mark.launches);
    SET_RELAXED(anchor->marks[number % MARKS].waits, mark.waits);
    atomic_store_explicit(&anchor->marked, number + 1, memory_order_release);
}

struct anchor *anchors_mark(struct anchors *anchors, const struct site *site, struct mark mark,
                            const struct anchor *preferred)
{
    struct anchor *found = NULL;

    for (struct anchor *anchor = anchors->at; anchor < anchors->at + ANCHORS; anchor++) {
        if (!is_anchor_of(RELAXED(anchor->key), site))
            continue;
        mark.ns = mark.ns ?: now_ns();
        anchor_mark(anchor, mark);
        found = found && found == preferred ? found : anchor;
    }
    return found;
}

/* The thread may be writing a mark for the old key, so the next one is skipped then. */
void anchor_set(struct anchor *anchor, uint64_t key, struct gputap_anchor what)
{
    bool was_in_use = atomic_exchange(&anchor->key, key);

    anchor->what = what;
    anchor->first = anchor->sent = MAX(anchor->first, anchor->marked + was_in_use);
}

struct loop anchor_judge(const struct anchor *anchor)
{
    uint64_t end = anchor->marked;
    struct pass passes[JUDGED_PASSES];
    size_t count = 0;

    for (; anchor->key && count < JUDGED_PASSES && end > anchor->first + 1; end--) {
        struct mark from = mark_at(anchor, end - 2), to = mark_at(anchor, end - 1);

        passes[count++] =
            (struct pass){to.ns - from.ns, to.launches - from.launches, to.waits != from.waits};
    }
    return loop_judge(passes, count);
}

struct loop anchor_judge_on_trial(struct anchor *anchor)
{
    struct loop loop = anchor_judge(anchor);

    if (anchor->key)
        anchor->recurrence->has_failed = !loop.fit && anchor->marked > anchor->first + TRIAL_PASSES;
    return loop;
}

/* Returns whether it is a new one. */
static bool add_launches(struct anchors *anchors, uint64_t key, struct gputap_anchor what,
                         uint64_t launches)
{
    for (uint64_t slot = key;; slot++) {
        uint16_t *number = &anchors->index[slot % COUNT_OF(anchors->index)];
        bool is_new = !*number;

        if (is_new && anchors->count == MOST_RECURRENCES)
            return false;
        if (is_new) {
            anchors->recurrences[anchors->count++] = (struct recurrence){.key = key, .what = what};
            *number = (uint16_t)anchors->count;
        }
        if (anchors->recurrences[*number - 1].key == key) {
            anchors->recurrences[*number - 1].launches += launches;
            return is_new;
        }
    }
}

/* Returns whether a new kernel has appeared. A program may go on making graphs for ever. */
static bool count_launches(struct anchors *anchors, const struct site_table *sites)
{
    bool has_new = false;

    for (size_t i = 0; i < anchors->count; i++)
        anchors->recurrences[i].launches = 0;
    for (uint32_t i = 0, count = sites->count; i < count; i++) {
        const struct site *site = &sites->sites[i];
        uint64_t launches = site->head.launches;

        if (!has_key(site) || !key_of(site))
            continue;
        if (!site->key.graph_id) {
            has_new |= add_launches(anchors, key_of(site),
                                    (struct gputap_anchor){site->key.name, 0, GPUTAP_ANCHOR_KERNEL},
                                    launches);
            continue;
        }
        has_new |= add_launches(anchors, ANY_GRAPH_KEY,
                                (struct gputap_anchor){.kind = GPUTAP_ANCHOR_ANY_GRAPH}, launches);
        if (anchors->count < MOST_RECURRENCES / 2)
            add_launches(anchors, key_of(site),
                         (struct gputap_anchor){0, site->key.graph_id, GPUTAP_ANCHOR_GRAPH},
                         launches);
    }
    return has_new;
}

static uint64_t launches_in_search(const struct recurrence *each)
{
    return each->launches - MIN(each->earlier, each->launches);
}

static int by_launches(const void *left, const void *right)
{
    uint64_t a = launches_in_search(*(struct recurrence *const *)left);
    uint64_t b = launches_in_search(*(struct recurrence *const *)right);

    return (a > b) - (a < b);
}

static int by_members(const void *left, const void *right)
{
    const struct level *a = left, *b = right;

    return (int)b->members - (int)a->members ?: by_launches(&a->best, &b->best);
}

static struct anchor *anchor_with(struct anchors *anchors, uint64_t key)
{
    for (struct anchor *anchor = anchors->at; anchor < anchors->at + ANCHORS; anchor++)
        if (anchor->key == key)
            return anchor;
    return NULL;
}

static bool is_better_anchor(const struct recurrence *each, const struct recurrence *other)
{
    return each->has_failed != other->has_failed ? other->has_failed : each < other;
}

/*
 * A member that is an anchor already keeps its marks. Otherwise the earliest is nearest a step's
 * start. But two loops can have one rate, as a prefill's layers and the tokens after it do. So
 * after each failure, the next try is from the other end.
 */
static struct level level_of(struct anchors *anchors, struct recurrence **members, size_t count)
{
    struct recurrence *anchored = NULL, *earliest = NULL, *latest = NULL;
    struct level level = {members[0], 0};
    unsigned failures = 0;

    for (size_t i = 0; i < count; i++) {
        struct recurrence *each = members[i];

        level.members += each->key == ANY_GRAPH_KEY ? MOST_RECURRENCES : 1;
        failures += each->has_failed;
        if (anchor_with(anchors, each->key) && (!anchored || is_better_anchor(each, anchored)))
            anchored = each;
        if (each->has_failed)
            continue;
        earliest = earliest ? MIN(earliest, each) : each;
        latest = latest ? MAX(latest, each) : each;
    }
    if (anchored && (!anchored->has_failed || !earliest || failures >= MOST_FAILURES))
        level.best = anchored;
    else if (earliest)
        level.best = failures % 2 ? latest : earliest;
    return level;
}

static bool is_too_frequent(const struct recurrence *each, double seconds)
{
    double fastest =
        fmod(seconds, ROUND_SECONDS) < TURN_SECONDS ? FASTEST_KERNEL : FASTEST_BETWEEN_TURNS;

    return (double)launches_in_search(each) >
           (each->what.kind == GPUTAP_ANCHOR_KERNEL ? fastest : FASTEST_GRAPH) * seconds;
}

/* Returns how many there are. Those with the most members come first. */
static size_t find_levels(struct anchors *anchors, struct level *levels, double seconds)
{
    struct recurrence *sorted[MOST_RECURRENCES];
    size_t count = 0, level_count = 0;

    for (size_t i = 0; i < anchors->count; i++) {
        struct recurrence *each = &anchors->recurrences[i];

        if (launches_in_search(each) && !is_too_frequent(each, seconds))
            sorted[count++] = each;
    }
    qsort(sorted, count, sizeof(struct recurrence *), by_launches);
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint64_t lowest = launches_in_search(sorted[first]);

        while (end < count && launches_in_search(sorted[end]) <= lowest + lowest / 5 + (lowest > 2))
            end++;
        levels[level_count++] = level_of(anchors, sorted + first, end - first);
    }
    qsort(levels, level_count, sizeof *levels, by_members);
    return level_count;
}

static bool is_wanted(const struct anchor *anchor, const struct level *levels, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (levels[i].best->key == anchor->key)
            return true;
    return false;
}

static void give_anchor(struct site_table *sites, struct anchor *anchor, struct recurrence *to)
{
    anchor_set(anchor, to->key, to->what);
    anchor->recurrence = to;
    for (uint32_t i = 0, count = sites->count; i < count; i++)
        if (has_key(&sites->sites[i]) && is_anchor_of(to->key, &sites->sites[i]))
            sites->sites[i].head.is_watched = true;
}

void anchors_search(struct anchors *anchors, struct site_table *sites, const struct anchor *kept,
                    bool starts_again)
{
    struct level levels[MOST_RECURRENCES];

    if (count_launches(anchors, sites) || starts_again) {
        for (size_t i = 0; i < anchors->count; i++) {
            anchors->recurrences[i].earlier = anchors->recurrences[i].launches;
            anchors->recurrences[i].has_failed = false;
        }
        anchors->since_ns = now_ns();
        return;
    }

    double seconds = to_seconds(now_ns() - anchors->since_ns);
    for (struct anchor *anchor = anchors->at; anchor < anchors->at + ANCHORS; anchor++)
        if (anchor != kept && anchor->key && seconds > TURN_SECONDS &&
            is_too_frequent(anchor->recurrence, seconds))
            anchor_set(anchor, 0, (struct gputap_anchor){0});

    size_t count = find_levels(anchors, levels, seconds);
    count = MIN(count, ANCHORS - 1);
    for (size_t i = 0; i < count; i++) {
        if (anchor_with(anchors, levels[i].best->key))
            continue;

        struct anchor *anchor = anchor_with(anchors, 0);
        for (struct anchor *each = anchors->at; !anchor && each < anchors->at + ANCHORS; each++)
            if (each != kept && !is_wanted(each, levels, count))
                anchor = each;
        if (anchor)
            give_anchor(sites, anchor, levels[i].best);
    }
}

void anchors_release(struct anchors *anchors, const struct anchor *kept)
{
    for (struct anchor *anchor = anchors->at; anchor < anchors->at + ANCHORS; anchor++)
        if (anchor != kept && anchor->key)
            anchor_set(anchor, 0, (struct gputap_anchor){0});
}
