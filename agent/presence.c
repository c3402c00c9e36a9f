#include "agent/presence.h"

#include <stdio.h>

#include "agent/base/barrier.h"
#include "agent/base/driver.h"
#include "agent/base/log.h"
#include "agent/base/options.h"
#include "agent/base/problems.h"
#include "agent/front/contexts.h"
#include "agent/front/front.h"

#define OWN_HOLD_NS                                                                                \
    (500 * NS_PER_MS) /* for the GPU to finish its queue, in which it loses nothing */
#define NEEDED_HOLD_NS (2 * NS_PER_S)
#define CHECK_NS (10 * NS_PER_MS)
#define FIRST_BACKOFF_NS (100 * NS_PER_MS)
#define LONGEST_BACKOFF_NS (30 * NS_PER_S)
#define STAYING_NS (2 * NS_PER_S) /* after which a visit that cannot end is worth a message */

#define SHORTEST_VISIT_NS (50 * NS_PER_MS)
#define SHORTEST_FIRST_VISIT_NS (300 * NS_PER_MS)
#define LONGEST_VISIT_NS (1 * NS_PER_S)
#define EMPTY_VISIT_NS (60 * NS_PER_S)
#define SILENCE_NS (1 * NS_PER_S)

#define LEAST_FREE_BYTES ((size_t)256 << 20)
#define OTHER_TOOL "another tool, such as torch.profiler, Proton or Nsight, uses CUPTI"

void presence_init(struct presence *presence, struct source_set *sources,
                   void (*after_cupti_starts)(void))
{
    presence->sources = sources;
    presence->after_cupti_starts = after_cupti_starts;
    allowance_init(&presence->allowance, now_ns());
}

static struct source_context *context_of(const struct presence *presence)
{
    return &presence->sources->context;
}

static void find_cupti(struct presence *presence)
{
    if (presence->has_looked)
        return;
    presence->has_looked = true;
    cupti_load(&presence->session.cupti, presence->unusable, sizeof presence->unusable);
    presence->after_cupti_starts();
}

static bool can_leave(const struct presence *presence)
{
    return driver.CtxRecordEvent && cupti_can_visit(presence->session.cupti);
}

/* NULL if visits will do. */
static const char *why_resident(struct presence *presence, bool has_front)
{
    const struct requests *requests = &context_of(presence)->requests;

    if (options.tracing != TRACING_AUTO || options.starts_at_load)
        return "";
    if (requests->listeners.launches || requests->listeners.kernels)
        return "Parca's collector needs a steady flow of kernel records";
    if (!has_front || !driver.is_complete)
        return "this driver is older than CUDA 12.3";
    if (sources_need_session(presence->sources) && !*presence->unusable && !can_leave(presence))
        return "it can leave again only from CUDA 12.8 on";
    return NULL;
}

static void postpone(struct presence *presence, const char *obstacle, bool is_needed)
{
    if (obstacle != presence->obstacle)
        log_debug("CUPTI waits, since %s", obstacle);
    presence->obstacle = obstacle;
    presence->backoff_ns = CLAMP(2 * presence->backoff_ns, FIRST_BACKOFF_NS,
                                 is_needed ? 4 * FIRST_BACKOFF_NS : LONGEST_BACKOFF_NS);
    presence->retry_ns = now_ns() + (options.visits_regularly ? CHECK_NS : presence->backoff_ns);
}

/* Returns for how many milliseconds they were held. */
static double release_threads(struct presence *presence)
{
    uint64_t held_ns = barrier_held_ns();

    barrier_open();
    allowance_charge_time(&presence->allowance, (double)held_ns);
    presence->obstacle = NULL;
    presence->retry_ns = presence->backoff_ns = 0;
    return to_seconds(held_ns) * 1e3;
}

static const char *hold_for_start(struct presence *presence, bool is_needed)
{
    if (!front_widen(true))
        return "the program keeps loading libraries";
    if (driver.CtxRecordEvent && front_knows_captures())
        return hold_threads(&presence->hold, is_needed ? NEEDED_HOLD_NS : OWN_HOLD_NS);
    if (driver.CtxRecordEvent && front_has_seen_launch())
        return "the front is too new to know of every stream capture";
    return hold_threads_blindly();
}

static bool open_session(struct presence *presence, bool is_visit, bool is_late)
{
    struct cupti_session *session = NULL;

    presence->session.is_visit = is_visit;
    if (front_claim_cupti())
        session = cupti_open(&presence->session, presence->unusable, sizeof presence->unusable);
    if (!session || !is_visit)
        front_yield_cupti();
    if (!session)
        return false;
    presence->whereabouts = is_visit ? CUPTI_VISITING : CUPTI_RESIDENT;
    presence->after_cupti_starts();
    sources_take_session(presence->sources, session, is_late);
    if (is_visit && agent.state != GPUTAP_OFF)
        cupti_begin_visit(session);
    if (is_visit)
        front_set_visited(true);
    else
        front_retire();
    return true;
}

/* Unless `is_late`, the only thread in the driver is the caller, in cuInit, and nobody is held. */
static void start_cupti(struct presence *presence, bool is_visit, bool is_late, bool is_needed)
{
    bool holds = is_late && front_age_ns();
    const char *obstacle = holds ? hold_for_start(presence, is_needed) : NULL;

    if (obstacle) {
        postpone(presence, obstacle, is_needed);
        if (!is_needed)
            front_narrow();
        return;
    }
    if (is_visit && !front_widen(is_late))
        return;

    bool is_open = open_session(presence, is_visit, is_late);
    double held_ms = holds ? release_threads(presence) : 0;
    if (!is_open) {
        front_narrow();
    } else if (is_visit) {
        presence->is_from_start = !is_late;
        presence->began_ns = now_ns();
        presence->overdue_ns = 0;
        presence->cost_before_ns = context_of(presence)->long_window_ns;
        log_debug("visit %u began, holding threads for %.1f ms", ++presence->visits, held_ms);
    }
}

/* The visit's session goes on for good. */
static void settle(struct presence *presence, bool is_continuous)
{
    cupti_settle(context_of(presence)->session, is_continuous);
    presence->whereabouts = CUPTI_RESIDENT;
    front_yield_cupti();
    front_retire();
}

static void become_resident(struct presence *presence, bool is_late)
{
    if (front_has_other_tool() || *presence->unusable) {
        fault(ENOTSUP, "%s", *presence->unusable ? presence->unusable : OTHER_TOOL);
        return;
    }
    if (cupti_choose_tracing(&presence->session, is_late && presence->whereabouts == CUPTI_AWAY))
        return;
    if (presence->whereabouts == CUPTI_AWAY) {
        start_cupti(presence, false, is_late, true);
        if (*presence->unusable)
            fault(ENOTSUP, "%s", presence->unusable);
        return;
    }
    settle(presence, presence->session.is_continuous);
}

/*
 * A thread that does not pass the front cannot be held, and its launches go uncounted while CUPTI
 * is away. Returns whether no call has got round the front since the last look.
 */
static bool is_front_tight(struct presence *presence)
{
    struct cupti_session *session = context_of(presence)->session;
    const char *function = cupti_take_bypass(session);

    if (!function && !front_has_stray())
        return true;
    log_debug("%s was called round the front", function ?: "a function");
    if (function && front_find_missed()) {
        postpone(presence, "the front has only now found some of the program's pointers", true);
        return false;
    }
    presence->why_resident = "the program calls the driver through pointers that the front cannot "
                             "reach, so CUPTI could not safely leave";
    log_warning("CUPTI stays until the program ends: %s", presence->why_resident);
    settle(presence, !cupti_can_stop_tracing(presence->session.cupti));
    return false;
}

static bool is_staying(const struct presence *presence)
{
    return presence->whereabouts == CUPTI_VISITING && presence->overdue_ns &&
           now_ns() > presence->overdue_ns + STAYING_NS;
}

static void end_visit(struct presence *presence)
{
    struct source_context *context = context_of(presence);

    presence->overdue_ns = presence->overdue_ns ?: now_ns();
    if (!is_front_tight(presence))
        return;

    /* A tool that is starting is not in a capture, and would fail if CUPTI stayed. */
    const char *obstacle = front_knows_captures() || front_has_other_tool()
                               ? hold_threads(&presence->hold, NEEDED_HOLD_NS)
                               : "the program may be inside a stream capture that the front missed";
    if (obstacle) {
        postpone(presence, obstacle, front_has_other_tool() || !front_knows_captures());
        if (is_staying(presence) && front_knows_captures() && !presence->has_said_it_stays) {
            log_warning("CUPTI cannot safely leave yet, since %s; it will try again", obstacle);
            presence->has_said_it_stays = true;
        }
        return;
    }
    if (cupti_has_bypass(context->session)) {
        barrier_open();
        return;
    }

    size_t contexts = contexts_discover();
    if (cupti_close(context->session)) {
        settle(presence, true);
        barrier_open();
        return;
    }
    sources_drop_session(presence->sources);
    front_set_visited(false);

    double held_ms = release_threads(presence);
    front_yield_cupti();
    presence->whereabouts = CUPTI_AWAY;
    presence->ended_ns = now_ns();
    allowance_charge_leak(&presence->allowance, presence->ended_ns, contexts);
    allowance_charge_time(&presence->allowance, context->long_window_ns - presence->cost_before_ns);
    counter_add(GPUTAP_VISITS, 1);
    log_debug("visit %u ended, holding threads for %.1f ms", presence->visits, held_ms);
    if (!options.visits_regularly || options.visit_every_ns)
        front_narrow();
}

/* Once it has seen the program's loop come round twice: the second half brought no new site. */
static bool has_visit_seen_enough(const struct presence *presence, uint64_t now)
{
    const struct source_context *context = context_of(presence);
    uint64_t first = context->visit.first_launch_ns, newest = context->visit.newest_site_ns;

    if (options.visits_regularly && !options.visit_every_ns)
        return now - presence->began_ns >= CHECK_NS;
    if (!first)
        return now - presence->began_ns > (presence->is_from_start || !front_has_seen_launch()
                                               ? EMPTY_VISIT_NS
                                               : LONGEST_VISIT_NS);

    uint64_t shortest = presence->is_from_start ? SHORTEST_FIRST_VISIT_NS : SHORTEST_VISIT_NS;
    return now >= first + CLAMP(2 * (MAX(newest, first) - first), shortest, LONGEST_VISIT_NS);
}

/* A program in which the front sees no launch may be calling round it. Only a visit can tell. */
static bool is_visit_useful(const struct presence *presence, bool is_late, uint64_t now)
{
    if (options.visits_regularly && now >= presence->ended_ns + options.visit_every_ns)
        return !is_late || front_knows_captures();
    if (!front_has_seen_launch())
        return !presence->visits &&
               (!is_late || (front_age_ns() > SILENCE_NS && contexts_discover()));
    return context_of(presence)->visit.is_wanted;
}

/* Why no visit can be made, even one that a collector asks for; or NULL. */
static const char *why_impossible(struct presence *presence)
{
    if (front_has_other_tool())
        return OTHER_TOOL;
    if (*presence->unusable && !presence->has_warned && agent.state != GPUTAP_OFF)
        problem_report(0, "cupti", "the profile will be coarser: %s", presence->unusable);
    presence->has_warned |= *presence->unusable != '\0';
    if (*presence->unusable)
        return presence->unusable;
    return can_leave(presence) ? NULL
                               : "CUPTI can leave a process again only from CUDA 12.8 on; "
                                 "GPUTAP_TRACING=continuous keeps it in";
}

static bool is_visit_allowed(struct presence *presence, bool is_late, uint64_t now)
{
    enum refusal refusal =
        allowance_check(&presence->allowance, now, is_late ? contexts_discover() : 1);

    presence->why_refused = NULL;
    if (refusal == REFUSED_FOR_TODAY)
        presence->why_refused =
            "visits have leaked as much GPU memory as GPUTAP_VISIT_LEAK_MB allows for today";
    else if (is_late && contexts_free_bytes() < LEAST_FREE_BYTES)
        presence->why_refused = "the GPU has under 256 MB free, and a visit needs some";
    presence->is_refused = refusal || presence->why_refused;
    if (presence->is_refused)
        presence->retry_ns = now + NS_PER_S;
    return !presence->is_refused;
}

static void consider_visit(struct presence *presence, bool is_late)
{
    uint64_t now = now_ns();

    if (why_impossible(presence))
        return;
    if (sources_need_session(presence->sources))
        start_cupti(presence, true, is_late, true);
    else if (!is_visit_useful(presence, is_late, now))
        presence->why_refused = presence->obstacle = NULL;
    else if (now >= presence->retry_ns && is_visit_allowed(presence, is_late, now))
        start_cupti(presence, true, is_late, false);
}

static void tend_visit(struct presence *presence, bool is_wanted)
{
    uint64_t now = now_ns();
    bool must_end = !is_wanted || front_has_other_tool();

    context_of(presence)->visit.is_ending = must_end;
    if (must_end)
        sources_update(presence->sources);
    if (sources_use_session(presence->sources) ||
        (!must_end &&
         (sources_need_session(presence->sources) || !has_visit_seen_enough(presence, now)))) {
        presence->overdue_ns = 0;
        return;
    }
    if (now >= presence->retry_ns || front_has_other_tool())
        end_visit(presence);
}

bool presence_update(struct presence *presence, bool is_wanted, bool is_late)
{
    bool has_front = front_age_ns();

    presence->is_wanted = is_wanted;
    if (is_wanted && presence->whereabouts != CUPTI_RESIDENT) {
        find_cupti(presence);

        int error = !is_late && why_resident(presence, true) ? 0 : front_place(is_late);
        if (error == -EAGAIN)
            return false;

        const char *why = why_resident(presence, !error);
        presence->why_resident = why;
        if (why)
            become_resident(presence, is_late);
        else if (presence->whereabouts == CUPTI_AWAY)
            consider_visit(presence, is_late);
        if (why && presence->whereabouts != CUPTI_RESIDENT)
            return false;
    }
    if (presence->whereabouts == CUPTI_VISITING)
        tend_visit(presence, is_wanted);
    if (has_front && presence->whereabouts != CUPTI_VISITING &&
        (!is_wanted || presence->whereabouts == CUPTI_RESIDENT))
        front_remove();
    if (!is_wanted || presence->whereabouts != CUPTI_AWAY)
        return true;

    bool is_impossible = why_impossible(presence);
    context_of(presence)->visit.is_possible =
        !is_impossible && !presence->is_refused && presence->backoff_ns < NS_PER_S;
    return is_impossible || !sources_need_session(presence->sources);
}

void presence_step(struct presence *presence)
{
    if (presence->whereabouts == CUPTI_VISITING)
        tend_visit(presence, presence->is_wanted && agent.state != GPUTAP_OFF);
    else if (presence->whereabouts == CUPTI_AWAY && agent.state == GPUTAP_COLLECTING &&
             !sources_need_session(presence->sources))
        consider_visit(presence, true);
}

uint64_t presence_next_ns(const struct presence *presence)
{
    bool is_eager = presence->whereabouts == CUPTI_VISITING ||
                    (options.visits_regularly && !options.visit_every_ns && front_age_ns());

    return is_eager ? now_ns() + CHECK_NS : UINT64_MAX;
}

static uint32_t describe_absence(struct presence *presence, const char **note)
{
    const struct requests *requests = &context_of(presence)->requests;

    if (agent.state == GPUTAP_OFF)
        return 0;
    if (presence->obstacle && (presence->why_resident || sources_need_session(presence->sources)))
        return GPUTAP_WAITING | (requests->set & REQUEST_TIMELINE ? GPUTAP_BLOCKED : 0);
    *note = why_impossible(presence) ?: presence->why_refused
            ?: presence->backoff_ns >= NS_PER_S ? presence->obstacle : NULL;
    return *note ? GPUTAP_COARSE : 0;
}

void presence_describe(struct presence *presence, struct gputap_status *status)
{
    const char *note = NULL;
    uint64_t now = now_ns();

    if (presence->whereabouts == CUPTI_RESIDENT) {
        status->flags |= GPUTAP_RESIDENT;
        note = presence->why_resident;
    } else if (presence->whereabouts == CUPTI_AWAY && presence->has_looked) {
        status->flags |= describe_absence(presence, &note);
    } else if (is_staying(presence)) {
        status->flags |= GPUTAP_STAYING;
        note = presence->obstacle;
    }
    status->note = note && *note ? name_id(name_intern(note)) : 0;
    status->leaked_bytes = presence->allowance.leaked_bytes;
    status->leak_limit_bytes = allowance_limit_bytes(&presence->allowance, now);
}
