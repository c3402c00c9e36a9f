#include "agent/sources/kernels/calibration.h"

#include <math.h>
#include <stdlib.h>

#include "common/base.h"
#include "common/hash.h"

/* What events add to a kernel, and how sure that is before any visit; from an H100. */
#define BUSY_OFFSET_NS 2200.0F
#define IDLE_OFFSET_NS 5200.0F
#define BUSY_ERROR_NS 700.0
#define IDLE_ERROR_NS 1500.0
#define OFFSET_RANGE_NS 4000.0F
#define OFFSET_MEMORY 64U /* readings */
#define SHORTEST_NS 300.0

#define LONG_NS 40e3     /* from here on, events time a kernel better than an old visit does */
#define LONG_CALLS 8     /* and on an idle stream, from this many times its launch call */
#define OUTLIER_NS 100e3 /* no error of the events makes a short kernel read this much too long */
#define IDLE_OUTLIER_NS 5e6 /* the same on an idle stream, which may wait for another process */
#define DOUBTFUL_NS 20e3    /* beyond twice its usual time, which is worth a second look */
#define USUAL_HOST_NS 15e3F
#define HOST_SLACK_NS 10e3

/* Readings have moved if this many in a row miss the visit's mean by more than the tolerance. */
#define DISPUTE 3
#define EAGER_TOLERANCE 0.15
#define GRAPH_TOLERANCE 0.10
#define LEAST_TOLERANCE_NS 3000.0

/* Errors that no number of samples reduces. */
#define SHORT_KERNEL_ERROR 0.02
#define GRAPH_ERROR 0.01
#define LOOSE_ERROR 0.05
#define WIDEST_ERROR 4000.0 /* that a message can hold */

#define WARM_UP_FACTOR 1.25
#define FEWEST_TO_COMPARE 8 /* launches */
#define LAST_LAUNCHES 16

#define MOST_ASKS 3
#define FIRST_REFRESH_NS (20 * NS_PER_S)

void calibrations_init(struct calibrations *all)
{
    all->offset_ns[false] = BUSY_OFFSET_NS;
    all->offset_ns[true] = IDLE_OFFSET_NS;
    all->random = agent.instance;
}

/* NULL if there is no memory for it. */
static struct calibration *calibration_of(struct site *site)
{
    if (!site->calibration && (site->calibration = calloc(1, sizeof *site->calibration))) {
        site->calibration->site = site;
        site->calibration->correction = 1;
    }
    return site->calibration;
}

void calibration_forget(struct calibrations *all, struct site *site)
{
    if (site->calibration)
        split_free(&site->calibration->split, &all->split_nodes);
    free(site->calibration);
    site->calibration = NULL;
    site->is_calibrated = false;
}

void calibrations_begin_visit(struct calibrations *all)
{
    all->wall_offset_ns = (int64_t)(clock_ns(CLOCK_REALTIME) - now_ns());
    all->visit = ++all->visits;
}

void calibrations_note_launch(struct calibrations *all, struct site *site, uint32_t correlation_id,
                              uint32_t trail)
{
    struct traced_launch *launch = &all->launches[correlation_id % REMEMBERED_LAUNCHES];

    SET_RELAXED(launch->has_record, false);
    SET_RELAXED(launch->site, site);
    SET_RELAXED(launch->trail, trail);
    atomic_store_explicit(&launch->id, correlation_id, memory_order_release);
}

/* NULL if any of the launch's records came too early, or a graph would seem to lack that kernel. */
static struct site *site_of_record(struct traced_launch *launch, uint32_t correlation_id)
{
    if (launch->id != correlation_id)
        launch->early_id = correlation_id;
    return launch->early_id == correlation_id ? NULL : launch->site;
}

void calibrations_note_record(struct calibrations *all, const struct cupti_kernel *kernel,
                              struct own_time time)
{
    struct traced_launch *launch = &all->launches[kernel->correlation_id % REMEMBERED_LAUNCHES];
    struct site *site = site_of_record(launch, kernel->correlation_id);
    bool is_usable = site && site->key.graph_id != GPUTAP_OTHER_GRAPHS && kernel->start &&
                     kernel->end >= kernel->start && (time.is_sure || !site->is_dependent);
    struct calibration *own = is_usable ? calibration_of(site) : NULL;
    double ns = (double)(kernel->end - time.start);

    if (!own) {
        if (site && site->calibration && site->key.graph_id)
            site->calibration->lacks_record = true;
        return;
    }
    if (!own->all.launches) {
        own->next_traced = all->traced;
        all->traced = own;
    }
    if (!own->all.launches || !RELAXED(launch->has_record)) {
        own->whole = own->all; /* a graph's run in order */
        if (!(own->all.launches & (own->all.launches - 1))) {
            own->early = own->half;
            own->half = own->all;
        }
        own->all.launches++;
    }
    SET_RELAXED(launch->has_record, true);
    own->all.ns += ns;
    own->all.squares += ns * ns;
    if (!site->key.graph_id && all->trails)
        trail_note(all->trails, RELAXED(launch->trail), (uint64_t)ns);
    if (site->key.graph_id) {
        split_add(&own->split, kernel, ns, &all->split_nodes);
        return;
    }

    double memory = (double)MIN(own->all.launches, LAST_LAUNCHES);
    own->last_ns += (ns - own->last_ns) / memory;
    own->last_squares += (ns * ns - own->last_squares) / memory;

    uint64_t place = own->all.launches <= KEPT_DURATIONS
                         ? own->all.launches - 1
                         : random_next(&all->random) % (own->all.launches - own->early.launches);
    if (place < KEPT_DURATIONS)
        own->new_durations[place] = (float)ns + 1;
}

static void keep_durations(struct calibration *own)
{
    unsigned count = (unsigned)MIN(own->all.launches, KEPT_DURATIONS);
    float sum = 0;

    for (unsigned i = 0; i < KEPT_DURATIONS; i++)
        sum += own->durations[i] = own->new_durations[i % count];
    for (unsigned i = 0; i < KEPT_DURATIONS; i++)
        own->durations[i] *= KEPT_DURATIONS / sum;
}

/* Leaves out an eager site's first quarter to half of the visit, if that was unlike the rest. */
static struct traced_sum without_warm_up(const struct calibration *own)
{
    struct traced_sum early = own->early;
    struct traced_sum late = {own->all.launches - early.launches, own->all.ns - early.ns,
                              own->all.squares - early.squares};

    if (own->site->key.graph_id || own->all.launches < FEWEST_TO_COMPARE)
        return own->all;

    double before = early.ns / (double)early.launches, after = late.ns / (double)late.launches;
    return MAX(before, after) > WARM_UP_FACTOR * MIN(before, after) ? late : own->all;
}

static double spread_of(double mean_ns, double mean_squares)
{
    return sqrt(MAX(mean_squares - mean_ns * mean_ns, 0));
}

/* How far a duration may be from this mean, apart from the site's own spread. */
static double tolerance_of(const struct calibration *own, double mean_ns)
{
    double part = own->site->key.graph_id ? GRAPH_TOLERANCE : EAGER_TOLERANCE;

    return MAX(mean_ns * part, LEAST_TOLERANCE_NS);
}

/*
 * How far a short kernel was from `mean_ns` when the visit ended, if it had settled there; or 0.
 * Such a visit mixes two durations, and finds so wide a spread that no reading would dispute it.
 */
static double late_change_ns(const struct calibration *own, double mean_ns)
{
    if (own->site->key.graph_id || mean_ns > OUTLIER_NS || own->all.launches < 4UL * LAST_LAUNCHES)
        return 0;

    double change = fabs(own->last_ns - mean_ns);
    double least = MAX(tolerance_of(own, mean_ns), 2 * spread_of(own->last_ns, own->last_squares));
    return change > least ? change : 0;
}

static bool is_disputed(const struct calibration *own)
{
    return abs(own->disagreements) >= DISPUTE;
}

/*
 * If the readings had moved and yet the visit finds the durations as they were, the events include
 * something else, such as waiting for another stream's kernels.
 */
static void teach(struct calibrations *all, struct calibration *own, uint64_t now)
{
    struct traced_sum sum = without_warm_up(own);
    double launches = (double)sum.launches, mean = MAX(sum.ns / launches, 1);
    bool is_graph = own->site->key.graph_id;
    bool is_as_before = fabs(mean - own->mean_ns) < GRAPH_TOLERANCE * mean;

    if (is_graph && !split_finish(&own->split, own->all.launches, &all->split_nodes))
        return;
    if (is_graph)
        models_offer(&all->models, own->site);
    else
        keep_durations(own);
    if (!is_as_before)
        own->correction = 1;
    else if (is_disputed(own) && own->recent_ns > 0)
        own->correction = (float)mean / own->recent_ns;
    own->mean_ns = (float)mean;
    own->spread_ns = is_graph ? 0 : (float)spread_of(mean, sum.squares / launches);
    own->standard_error =
        (float)(launches > 1 ? own->spread_ns / sqrt(launches - 1) / mean : LOOSE_ERROR);

    double change_ns = late_change_ns(own, mean);
    own->standard_error = MAX(own->standard_error, (float)(change_ns / mean));
    own->late_changes = change_ns ? own->late_changes + 1 : 0;
    own->first_taught_ns = own->first_taught_ns ?: now;
    own->taught_ns = now;
    own->disagreements = 0;
    own->reading_count = own->asks = 0;
    own->recent_ns = own->mean_ns / own->correction;
    own->site->is_calibrated = true;
    SET_RELAXED(*(is_graph ? &own->site->graph_ns : &own->site->head.need), own->mean_ns);
}

void calibrations_end_visit(struct calibrations *all)
{
    uint64_t now = now_ns();

    all->visit = 0;
    for (struct calibration *own; (own = all->traced); all->traced = own->next_traced) {
        teach(all, own, now);
        own->all = own->early = own->half = own->whole = own->tallied = (struct traced_sum){0};
        own->lacks_record = false;
    }
}

/*
 * On an idle stream the first event fires at once, so the reading includes whatever then delayed
 * the launch on the host, such as loading the kernel. Returns that delay if it is unusual and
 * matters.
 */
static double host_delay(struct calibration *own, const struct reading *reading)
{
    float host_ns = (float)reading->host_ns;

    own->usual_host_ns = own->usual_host_ns ?: MIN(host_ns, USUAL_HOST_NS);

    double delay = host_ns - own->usual_host_ns;
    own->usual_host_ns += (MIN(host_ns, 2 * own->usual_host_ns) - own->usual_host_ns) / 8;
    return reading->was_idle && delay > HOST_SLACK_NS && delay > (double)reading->elapsed_ns / 50
               ? delay
               : 0;
}

static int compare_floats(const void *left, const void *right)
{
    return (*(const float *)left > *(const float *)right) -
           (*(const float *)left < *(const float *)right);
}

/* The first readings show by how much gaps and overlaps set a graph's time off its kernels' sum. */
static void settle_correction(struct calibration *own, double ns)
{
    own->first_readings[own->reading_count++] = (float)ns;
    qsort(own->first_readings, own->reading_count, sizeof *own->first_readings, compare_floats);
    own->recent_ns = own->first_readings[(own->reading_count - 1) / 2];
    own->correction = own->mean_ns / own->recent_ns;
}

/*
 * On an idle stream, any of the time that the launch call took may be in the reading. And the host
 * may have become twice as fast as it was when the offset was learnt.
 */
static void compare(const struct calibrations *all, struct calibration *own, double ns,
                    const struct reading *reading)
{
    double excess = ns * own->correction - own->mean_ns;
    double tolerance = tolerance_of(own, own->mean_ns) + 2 * own->spread_ns;
    double host_part_ns = MAX(all->offset_ns[true] - all->offset_ns[false], 0);

    if (excess > tolerance + (reading->was_idle ? (double)reading->host_ns : 0))
        own->disagreements = CLAMP(own->disagreements + 1, 1, 2 * DISPUTE);
    else if (excess < -tolerance - (reading->was_idle ? host_part_ns / 2 : 0))
        own->disagreements = CLAMP(own->disagreements - 1, -2 * DISPUTE, -1);
    else
        own->disagreements /= 2;
}

/* The kept durations give percentiles, but a few of them would only blur the mean. */
static struct judgement recall(struct calibration *own, double least_error)
{
    unsigned turn = own->site->key.graph_id ? 0 : own->next_duration++;
    float share = turn < KEPT_DURATIONS ? 1 : own->durations[turn % KEPT_DURATIONS];
    double error = sqrt(own->standard_error * own->standard_error + least_error * least_error);

    return (struct judgement){own->mean_ns * share, error, .timing = GPUTAP_CALIBRATED};
}

/*
 * A short kernel that always takes the same time shows what the events add. On an idle stream that
 * depends on the speed of the host, and can be as much as the whole launch call.
 */
static void learn_offset(struct calibrations *all, const struct calibration *own, double ns,
                         const struct reading *reading)
{
    float excess = (float)ns - own->mean_ns;
    float range = OFFSET_RANGE_NS + (reading->was_idle ? (float)reading->host_ns : 0);
    unsigned *lessons = &all->offset_lessons[reading->was_idle];

    if (fabsf(excess) >= range || own->spread_ns >= OFFSET_RANGE_NS / 4)
        return;
    *lessons = MIN(*lessons + 1, OFFSET_MEMORY);
    all->offset_ns[reading->was_idle] += excess / (float)(*lessons + 1);
}

/* Whether the visit knows better than the events. On an idle stream, a slow host blurs those. */
static bool is_short(const struct calibration *own, const struct reading *reading)
{
    bool is_blurred = reading->was_idle && !own->site->key.graph_id;

    return own->mean_ns < MAX(LONG_NS, is_blurred ? LONG_CALLS * (double)reading->host_ns : 0);
}

/* A slow launch call blurs a reading, but cannot explain one that is far longer than itself. */
static bool has_grown_beyond_delay(const struct calibration *own, double ns,
                                   const struct reading *reading)
{
    return ns > 2 * (own->mean_ns + (double)reading->host_ns) + DOUBTFUL_NS;
}

struct judgement calibration_judge(struct calibrations *all, struct site *site,
                                   const struct reading *reading)
{
    struct calibration unremembered = {.site = site}, *own = calibration_of(site) ?: &unremembered;
    bool is_graph = site->key.graph_id;

    if (!reading)
        return recall(own, site->has_dependency ? LOOSE_ERROR : SHORT_KERNEL_ERROR);

    double delay = host_delay(own, reading);
    double raw_ns =
        (double)reading->elapsed_ns - delay - all->offset_ns[reading->was_idle && !is_graph];
    double ns = MAX(raw_ns, SHORTEST_NS);
    double error = ((reading->was_idle ? IDLE_ERROR_NS : BUSY_ERROR_NS) + delay / 4) / ns;

    if (delay && !is_graph && own->mean_ns && has_grown_beyond_delay(own, ns, reading))
        compare(all, own, raw_ns, reading);
    /* Any of the delay may have come after the launch. */
    ns = CLAMP(own->recent_ns, ns, ns + delay);
    if (!delay || !own->mean_ns)
        own->recent_ns += ((float)ns - own->recent_ns) / (own->recent_ns ? 4.0F : 1.0F);
    if (!own->mean_ns)
        return (struct judgement){ns, MIN(error + (is_graph ? LOOSE_ERROR : 0), 1),
                                  .timing = GPUTAP_EVENTS_ONLY};
    if (!delay && is_graph && own->reading_count < FIRST_READINGS)
        settle_correction(own, ns);
    else if (!delay)
        compare(all, own, raw_ns, reading);

    ns *= own->correction;
    if (is_short(own, reading) && !is_disputed(own) &&
        ns < own->mean_ns + (reading->was_idle ? IDLE_OUTLIER_NS : OUTLIER_NS)) {
        if (!is_graph && !delay && own->correction == 1)
            learn_offset(all, own, raw_ns, reading);

        struct judgement recalled = recall(own, SHORT_KERNEL_ERROR);
        if (!is_graph && own->disagreements > 0 && ns > 2 * own->mean_ns + DOUBTFUL_NS)
            recalled.doubted_ns = ns;
        return recalled;
    }
    if (fabs(ns - own->mean_ns) < IDLE_ERROR_NS)
        ns = own->mean_ns; /* the events cannot tell them apart, and CUPTI is the more exact */
    if (is_graph)
        error = is_disputed(own) ? LOOSE_ERROR : GRAPH_ERROR;
    else
        error = own->correction == 1 ? BUSY_ERROR_NS / ns : LOOSE_ERROR;
    return (struct judgement){ns, MIN(error, 1), .timing = GPUTAP_CALIBRATED};
}

bool calibration_judge_again(struct site *site, double doubted_ns, bool may_wait,
                             struct judgement *judgement)
{
    struct calibration *own = site->calibration;

    if (!own || own->disagreements >= DISPUTE) {
        *judgement = (struct judgement){doubted_ns, LOOSE_ERROR, .timing = GPUTAP_CALIBRATED};
    } else if (own->disagreements <= 0) {
        *judgement = recall(own, SHORT_KERNEL_ERROR);
    } else if (may_wait) {
        return false;
    } else { /* nothing has confirmed or refuted it, so the interval must reach it */
        *judgement = recall(own, MIN(doubted_ns / own->mean_ns - 1, WIDEST_ERROR));
    }
    return true;
}

bool calibration_would_help(const struct site *site, const struct reading *reading)
{
    return !site->is_calibrated && site->key.graph_id != GPUTAP_OTHER_GRAPHS &&
           (site->key.graph_id || !reading ||
            (double)reading->elapsed_ns < OUTLIER_NS + (double)reading->host_ns);
}

/*
 * A site that changed late in a visit gets one more. No event watches a site with a dependent
 * launch, so it is traced anew, ever more rarely.
 */
static bool is_stale(const struct calibration *own, uint64_t now, double room)
{
    uint64_t fresh_ns =
        MAX((uint64_t)(FIRST_REFRESH_NS / room), own->taught_ns - own->first_taught_ns);

    return own->late_changes == 1 || (own->site->has_dependency && now - own->taught_ns > fresh_ns);
}

bool calibration_asks_for_visit(struct calibrations *all, struct site *site, uint64_t now,
                                double room)
{
    struct calibration *own =
        site->key.graph_id == GPUTAP_OTHER_GRAPHS ? NULL : calibration_of(site);

    if (!own || (own->mean_ns && !is_disputed(own) && !is_stale(own, now, room)))
        return false;
    if (own->asked_in != all->visits + 1)
        own->asks++;
    own->asked_in = all->visits + 1;
    return own->asks <= MOST_ASKS;
}
