#include "collector/serve/slowdown.h"

#include <math.h>
#include <string.h>

#include "collector/util/statistics.h"

#define LONG_STEP 5       /* times the typical one */
#define TYPICAL_MOVE 1.03 /* at each step */
#define RUN_WEIGHT 0.25
#define LEAST_RUN 32 /* long steps that come more often, as from a data loader, are no pauses */
#define LONGEST_RUN 128
#define QUIET_PER_LASTING 120 /* an hour, by default */

enum {
    RECENT_STRETCHES = 6,
    LATEST_STRETCHES = 3,
    LEAST_EARLIER_STRETCHES = 12,
    MOST_DOUBLINGS = 6,
};

/* A new anchor takes the place of the one that has been out of use for longest. */
static struct loop_history *loop_of(struct slowdown *slowdown, struct gputap_anchor anchor,
                                    double ns)
{
    struct loop_history *oldest = slowdown->loops;

    for (struct loop_history *loop = oldest; loop < slowdown->loops + KEPT_LOOPS; loop++) {
        if (loop->last_used && memcmp(&loop->anchor, &anchor, sizeof anchor) == 0)
            return loop;
        oldest = loop->last_used < oldest->last_used ? loop : oldest;
    }
    *oldest = (struct loop_history){anchor, .typical_ns = ns, .mean_run = LONGEST_RUN};
    return oldest;
}

static size_t present_loop(const struct slowdown *slowdown)
{
    size_t index = 0;

    while (slowdown->loops[index].last_used != slowdown->steps_taken)
        index++;
    return index;
}

/* Such as a checkpoint, or a server's wait for its next request. */
static bool is_pause(struct loop_history *loop, double ns)
{
    bool is_long = ns > LONG_STEP * loop->typical_ns, follows_long = !loop->run;

    loop->typical_ns *= ns > loop->typical_ns ? TYPICAL_MOVE : 1 / TYPICAL_MOVE;
    if (!is_long) {
        loop->run++;
        return false;
    }
    loop->mean_run += RUN_WEIGHT * (MIN(loop->run, LONGEST_RUN) - loop->mean_run);
    loop->run = 0;
    return !follows_long && loop->mean_run >= LEAST_RUN;
}

static double median_of_last(const struct loop_history *loop, size_t count)
{
    count = MIN(count, loop->count);
    return median_of(loop->stretches + loop->count - count, count);
}

/* The median of the stretches before the recent ones, of which there must be one. */
static double usual_ns(const struct loop_history *loop)
{
    return median_of(loop->stretches, loop->count - RECENT_STRETCHES);
}

/* Whether `ns` reaches the last slowdown's step, and this share of those stretches. */
static bool reaches(const struct loop_history *loop, double ns, double share)
{
    size_t count = loop->count - RECENT_STRETCHES, reached = 0;

    for (size_t i = 0; i < count; i++)
        reached += ns >= loop->stretches[i];
    return ns >= loop->reported_ns && (double)reached > share * (double)count;
}

/*
 * Each report doubles it, so that a slow phase that comes round ever so rarely is soon left alone.
 */
static double quiet_ns(const struct slowdown *slowdown, const struct slowdown_rule *rule)
{
    return QUIET_PER_LASTING * rule->lasting_ns *
           (double)(1U << MIN(slowdown->reports - 1, MOST_DOUBLINGS));
}

static void report(struct slowdown *slowdown, const struct slowdown_rule *rule,
                   struct loop_history *loop, double now_ns)
{
    slowdown->reports++;
    slowdown->is_due = true;
    slowdown->before_ns = usual_ns(loop);
    slowdown->now_ns = loop->reported_ns = now_ns;
    loop->quiet_left_ns = quiet_ns(slowdown, rule);
}

/* A slowdown is forgotten only once steps have long been faster. */
static void age_report(const struct slowdown *slowdown, const struct slowdown_rule *rule,
                       struct loop_history *loop)
{
    if (median_of_last(loop, RECENT_STRETCHES) * sqrt(rule->factor) >= loop->reported_ns)
        loop->quiet_left_ns = quiet_ns(slowdown, rule);
    else
        loop->quiet_left_ns -= loop->ns;
    if (loop->quiet_left_ns <= 0)
        loop->reported_ns = 0;
}

static double least_recent_ns(const struct loop_history *loop)
{
    double least_ns = INFINITY;

    for (size_t i = loop->count - RECENT_STRETCHES; i < loop->count; i++)
        least_ns = MIN(least_ns, loop->stretches[i]);
    return least_ns;
}

/* Every recent stretch must stand clear of the usual jitter, or the slowdown has not lasted. */
static void judge(struct slowdown *slowdown, const struct slowdown_rule *rule,
                  struct loop_history *loop)
{
    double now_ns = median_of_last(loop, RECENT_STRETCHES);

    if (loop->count >= RECENT_STRETCHES + LEAST_EARLIER_STRETCHES &&
        reaches(loop, now_ns / rule->factor, 0.5) &&
        reaches(loop, least_recent_ns(loop) / sqrt(rule->factor), 0.75))
        report(slowdown, rule, loop, now_ns);
}

static void end_stretch(struct slowdown *slowdown, const struct slowdown_rule *rule,
                        struct loop_history *loop)
{
    if (loop->count == KEPT_STRETCHES)
        memmove(loop->stretches, loop->stretches + 1, --loop->count * sizeof *loop->stretches);
    loop->stretches[loop->count++] = loop->ns / loop->steps;
    if (loop->reported_ns)
        age_report(slowdown, rule, loop);
    judge(slowdown, rule, loop);
    loop->steps = loop->ns = 0;
}

void slowdown_take_step(struct slowdown *slowdown, const struct slowdown_rule *rule,
                        struct gputap_anchor anchor, double ns)
{
    if (ns <= 0)
        return;

    struct loop_history *loop = loop_of(slowdown, anchor, ns);
    loop->last_used = ++slowdown->steps_taken;
    if (is_pause(loop, ns))
        return;
    loop->steps++;
    loop->ns += ns;
    if (loop->ns * RECENT_STRETCHES >= rule->lasting_ns)
        end_stretch(slowdown, rule, loop);
}

bool slowdown_goes_on(const struct slowdown *slowdown, const struct slowdown_rule *rule)
{
    return median_of_last(&slowdown->loops[present_loop(slowdown)], LATEST_STRETCHES) >=
           sqrt(rule->factor) * slowdown->before_ns;
}

void slowdown_follow(struct slowdown *slowdown, const struct slowdown_rule *rule)
{
    struct loop_history *loop = &slowdown->loops[present_loop(slowdown)];
    double now_ns = median_of_last(loop, LATEST_STRETCHES);

    if (loop->count > RECENT_STRETCHES && reaches(loop, now_ns / sqrt(rule->factor), 0.5))
        report(slowdown, rule, loop, now_ns);
}
