#include "agent/sources/kernels/sampler.h"

#include "agent/base/driver.h"
#include "agent/base/graph_shapes.h"
#include "agent/base/options.h"
#include "agent/front/stopwatch.h"
#include "agent/output/partitions.h"
#include "agent/sources/kernels/state.h"
#include "common/base.h"

/* A graph that has never been picked is this much more wanted than one that has. */
#define UNTIMED_GRAPH_NEED 8.0F
#define FAVOURED_PICKS 2 /* of a new site; the first may be a slow warm-up */
#define SECOND_PICK_ODDS 0.125
#define UNCLOCKED_LAUNCHES 15
#define SHORTEST_SHORTCUT 128 /* launches */
#define LONGEST_SHORTCUT 1024
#define SHORTCUT_PART 0.1 /* of the recent launches, at most */

static size_t name_bit(const struct sampling_thread *own, const struct site *site)
{
    return ((site->key.name ?: site->key.id) >> 1) % (8 * sizeof own->picked_names);
}

/* No other site could stand in for one whose kernel or graph this collector has no time for. */
static bool lacks_stand_in(const struct kernels *kernels, struct sampling_thread *own,
                           const struct site *site)
{
    size_t bit = name_bit(own, site);

    if (own->collection != RELAXED(kernels->collection)) {
        own->collection = RELAXED(kernels->collection);
        memset(own->picked_names, 0, sizeof own->picked_names);
    }
    return !(own->picked_names[bit / 8] >> bit % 8 & 1);
}

/* A kernel's first pick is looked at soon, in case the process is about to be killed. */
static void note_pick(struct kernels *kernels, struct sampling_thread *own, struct site *site)
{
    size_t bit = name_bit(own, site);

    if (!site->key.graph_id && !(own->picked_names[bit / 8] >> bit % 8 & 1))
        SET_RELAXED(kernels->source.context->news_ns, own->entered_ns);
    own->picked_names[bit / 8] |= 1 << bit % 8;
    SET_RELAXED(site->picks, MIN(RELAXED(site->picks) + 1, FAVOURED_PICKS));
    if (site->key.graph_id)
        SET_RELAXED(site->head.need, 1.0F);
}

/* The second pick is left to chance, so that it comes later and stands for more than the first. */
static bool may_be_warming_up(const struct site *site)
{
    return site && RELAXED(site->picks) && !RELAXED(site->is_calibrated);
}

/* Returns the launch's weight if it is picked, or else 0. */
static double weigh(struct kernels *kernels, struct sampling_thread *own, const struct site *site,
                    enum launch_kind kind)
{
    struct picker *picker = &own->pickers[kind];
    float need = site ? RELAXED(site->head.need) : 0;
    bool is_new = need == 0 && (!site || RELAXED(site->picks) < FAVOURED_PICKS);

    if (RELAXED(kernels->keeps_all))
        return 1;
    if (RELAXED(kernels->picks_evenly))
        need = 1;
    else if (need == 0)
        need = kind == GRAPH ? UNTIMED_GRAPH_NEED : RELAXED(kernels->budget.untimed_need);
    /* The clock costs as much as all the rest, so in a burst it is read only now and then. */
    unsigned beat = RELAXED(agent.beats);
    if (!picker->unclocked-- || picker->beat != beat) {
        uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);

        picker->unclocked = now == picker->clocked_ns ? UNCLOCKED_LAUNCHES : 0;
        picker->clocked_ns = now;
        picker->beat = beat;
        picker_advance(picker, now, RELAXED(kernels->budget.picks_per_second[kind]));
    }
    if (RELAXED(kernels->picks_evenly))
        picker->least_odds = 0;
    else if (site && lacks_stand_in(kernels, own, site))
        picker_favour(picker, 1, kind == EAGER);
    else if (is_new)
        picker_favour(picker, may_be_warming_up(site) ? SECOND_PICK_ODDS : 1, false);
    return picker_pick(picker, need);
}

static struct admission *admit(struct kernels *kernels, struct thread *thread,
                               const struct launch *launch)
{
    const struct sampling_thread *own = sampling(kernels, thread);
    struct pick pick = {
        .correlation_id = own->stopwatch ? ++agent.last_correlation_id : launch->correlation_id,
        .weight = (float)own->weight,
        .graph = launch->kind == GRAPH ? launch->handle : NULL,
        .graph_shape = launch->kind == GRAPH ? graph_shape_of(launch->handle) : 0,
        .site = launching(kernels->source.context, thread)->site,
        .stopwatch = own->stopwatch,
        .monotonic_ns = own->entered_ns,
        .realtime_ns = clock_ns(CLOCK_REALTIME),
        .history = &thread->history,
        .number = RELAXED(thread->history.count) - 1,
    };
    bool needs_followup = pick.graph && !own->stopwatch;

    if (needs_followup && !followup_expect(&kernels->followups, pick.graph, pick.correlation_id)) {
        counter_add(GPUTAP_MAP_FULL, 1);
        return NULL;
    }

    struct admission *admission = correlation_add(&kernels->correlation, &pick);
    if (!admission && needs_followup)
        followup_forget(&kernels->followups, pick.graph, pick.correlation_id);
    return admission;
}

RARE static void trace(struct kernels *kernels, struct thread *thread, const struct launch *launch)
{
    struct sampling_thread *own = sampling(kernels, thread);

    own->entered_ns = now_ns();
    own->window = tracing_open_window(session_of(&kernels->source));
    if (own->window && own->weight)
        own->admission = admit(kernels, thread, launch);
    own->entry_cost_ns = now_ns() - own->entered_ns;
}

/*
 * An event between a dependent launch and the kernel ahead of it would keep them from overlapping.
 * In a thread that makes such launches, a site is spared until it is known what comes after it.
 */
static bool may_use_events(const struct launching_thread *shared, const struct launch *launch)
{
    if (launch->kind == GRAPH)
        return true;
    return launch->handle && !RELAXED(shared->site->has_dependency) &&
           (!shared->sites.has_dependents ||
            RELAXED(shared->site->head.launches) > shared->site->earlier_launches + 1);
}

RARE static void time_by_events(struct kernels *kernels, struct thread *thread,
                                const struct launch *launch)
{
    const struct launching_thread *shared = launching(kernels->source.context, thread);
    struct sampling_thread *own = sampling(kernels, thread);
    bool uses_events = may_use_events(shared, launch);

    if (!uses_events && !RELAXED(shared->site->is_calibrated))
        return;
    own->entered_ns = now_ns();
    own->stopwatch = stopwatch_start(launch, uses_events);
    own->entry_cost_ns = now_ns() - own->entered_ns;
}

static void take_in_shortcut(struct sampling_thread *own, struct shortcut *shortcut)
{
    struct picker *picker = &own->pickers[EAGER];

    picker->launches += (double)(RELAXED(shortcut->launches) - own->shortcut_launches);
    picker->need += shortcut->need;
    picker->progress += own->shortcut_odds - shortcut->odds_left;
    picker->unclocked = 0;
    own->shortcut_launches = RELAXED(shortcut->launches);
}

/* The odds are those of picker_pick, which hardly change over so few launches among so many. */
static void offer_shortcut(struct kernels *kernels, struct thread *thread)
{
    struct site_table *sites = &launching(kernels->source.context, thread)->sites;
    struct sampling_thread *own = sampling(kernels, thread);
    struct shortcut *shortcut = &thread->shortcut;
    const struct picker *picker = &own->pickers[EAGER];

    if (picker->tokens < 1 || picker->least_odds > 0 ||
        picker->launches < MAX(picker->quota, SHORTEST_SHORTCUT / SHORTCUT_PART) ||
        RELAXED(kernels->picks_evenly) || RELAXED(kernels->source.context->watches_all_launches) ||
        !sites_allow_shortcut(sites))
        return;
    shortcut_move_to(shortcut, &sites->last->head);
    shortcut->even_odds = (float)(picker->quota / 2 / picker->launches);
    shortcut->odds_per_need = (float)(picker->quota / 2 / picker->need);
    shortcut->odds_left = own->shortcut_odds = (float)(picker->mark - picker->progress);
    shortcut->need = 0;
    shortcut->launches_left = (unsigned)MIN(SHORTCUT_PART * picker->launches, LONGEST_SHORTCUT);
}

/* Before the driver is called, since a kernel's record can come before its launch has returned. */
static void expect_record(struct kernels *kernels, const struct launching_thread *shared,
                          uint32_t correlation_id)
{
    uint64_t trail_sites = shared->trail_sites;

    calibrations_note_launch(&kernels->calibrations, shared->site, correlation_id,
                             trail_extend(&trail_sites, shared->site->key.id));
}

/* A follow-up replay is traced even while the process exits, when nothing is picked any more. */
void sampler_begin(struct source *self, struct thread *thread, const struct launch *launch)
{
    struct kernels *kernels = kernels_of(self);
    struct sampling_thread *own = sampling(kernels, thread);

    if (RELAXED(thread->shortcut.launches) != own->shortcut_launches)
        take_in_shortcut(own, &thread->shortcut);
    if (RELAXED(agent.state) == GPUTAP_COLLECTING)
        own->weight = weigh(kernels, own, launching(self->context, thread)->site, launch->kind);
    if (!launch->is_from_front && launch->kind == EAGER && RELAXED(kernels->calibrations.visit))
        expect_record(kernels, launching(self->context, thread), launch->correlation_id);
    if (launch->is_from_front) {
        if (own->weight)
            time_by_events(kernels, thread, launch);
    } else if (own->weight ||
               (launch->kind == GRAPH && followup_is_due(&kernels->followups, launch->handle))) {
        trace(kernels, thread, launch);
    }
}

static void announce(struct kernels *kernels, struct thread *thread, const struct launch *launch)
{
    struct launching_thread *shared = launching(kernels->source.context, thread);
    struct sampling_thread *own = sampling(kernels, thread);
    size_t size = sizeof shared->message;

    if (!launch->is_from_front)
        probe_cuda_correlation(launch->correlation_id, launch->cbid,
                               shared->site->name ? shared->site->name->text : launch->api);
    if (!messages_are_heard())
        return;
    shared->message = (struct gputap_launch){
        .head = MESSAGE_HEAD(GPUTAP_MSG_LAUNCH, shared->message),
        .site = shared->site->key,
        .time_ns = own->entered_ns,
        .weight = own->weight,
        .correlation_id = own->admission->pick.correlation_id,
        .cbid = launch->cbid,
        .tid = thread->tid,
    };
    if (options.stacks)
        size +=
            stack_capture(&shared->walker, shared->scratch + size, sizeof shared->scratch - size);
    if (shared->walker.autograd.is_backward)
        SET_RELAXED(kernels->source.context->has_backward_pass, true);
    stack_owner_refresh(&shared->owner);
    queue_put(&own->queue, &shared->message.head, size);
}

static void end_traced(struct kernels *kernels, const struct sampling_thread *own,
                       const struct launch *launch, bool has_run)
{
    tracing_close_window(session_of(&kernels->source), own->window);
    if (has_run && launch->kind == GRAPH)
        followup_done(&kernels->followups, launch->handle, launch->correlation_id);
}

/* No record can come before the worker reads the events, so the launch is admitted only now. */
static void end_timed(struct kernels *kernels, struct thread *thread, const struct launch *launch,
                      bool has_run)
{
    struct sampling_thread *own = sampling(kernels, thread);

    stopwatch_stop(own->stopwatch, launch, has_run);
    own->admission = has_run ? admit(kernels, thread, launch) : NULL;
    if (!own->admission)
        stopwatch_free(own->stopwatch);
}

RARE static void end_picked(struct kernels *kernels, struct thread *thread,
                            const struct launch *launch, bool has_run)
{
    struct sampling_thread *own = sampling(kernels, thread);
    /* A trace window makes a graph's launch call many times slower, so all of that is charged. */
    bool is_call_slowed = launch->kind == GRAPH && own->window == WINDOW_OPEN;
    uint64_t since = is_call_slowed ? own->entered_ns : now_ns() - own->entry_cost_ns;

    if (own->window)
        end_traced(kernels, own, launch, has_run);
    else if (own->stopwatch)
        end_timed(kernels, thread, launch, has_run);
    if (own->admission && has_run) {
        SET_RELAXED(own->admission->partition, partition_of(launch->stream));
        if (RELAXED(kernels->calibrations.visit))
            SET_RELAXED(own->admission->stream, driver_stream_id(launch));
        note_pick(kernels, own, launching(kernels->source.context, thread)->site);
        announce(kernels, thread, launch);
    }
    if (own->admission)
        correlation_confirm(own->admission, has_run);
    if (has_run && (own->window || own->stopwatch))
        budget_charge(&kernels->budget, launch->kind, own->admission, now_ns() - since);
    if (own->weight && !(has_run && own->admission) && !RELAXED(kernels->keeps_all))
        picker_refund(&own->pickers[launch->kind]);
    own->weight = 0;
    own->window = NO_WINDOW;
    own->stopwatch = NULL;
    own->admission = NULL;
}

/* Until a graph is replayed, it teaches nothing that another of its shape has not. */
static bool is_like_one_seen(struct kernels *kernels, const struct site *site, unsigned visit)
{
    atomic_uint *seen_in =
        &kernels->shape_visits[site->key.shape % COUNT_OF(kernels->shape_visits)];

    return site->key.graph_id && site->key.shape && atomic_exchange(seen_in, visit) == visit &&
           RELAXED(site->head.launches) == site->earlier_launches + 1;
}

/* A visit ends once its launches bring no new site. */
static void note_in_visit(struct kernels *kernels, const struct launching_thread *shared,
                          uint32_t correlation_id, unsigned visit)
{
    struct site *site = shared->site;
    struct source_context *context = kernels->source.context;

    if (site->key.graph_id) /* a graph's site is sure only after its launch */
        calibrations_note_launch(&kernels->calibrations, site, correlation_id, shared->trail);
    if (site->visit == visit || is_like_one_seen(kernels, site, visit))
        return;
    site->visit = visit;
    context->visit.newest_site_ns = now_ns();
    atomic_compare_exchange_strong(&context->visit.first_launch_ns, &(uint64_t){0},
                                   context->visit.newest_site_ns);
}

void sampler_end(struct source *self, struct thread *thread, const struct launch *launch,
                 bool has_run)
{
    struct kernels *kernels = kernels_of(self);
    const struct sampling_thread *own = sampling(kernels, thread);
    unsigned visit = launch->is_from_front ? 0 : RELAXED(kernels->calibrations.visit);

    if (visit && has_run)
        note_in_visit(kernels, launching(self->context, thread), launch->correlation_id, visit);
    if (own->weight || own->window)
        end_picked(kernels, thread, launch, has_run);
    if (launch->is_from_front && launch->kind == EAGER && has_run)
        offer_shortcut(kernels, thread);
}
