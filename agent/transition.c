#include "agent/transition.h"

#include "agent/base/barrier.h"
#include "agent/base/driver.h"
#include "agent/base/log.h"
#include "agent/base/options.h"
#include "agent/front/contexts.h"
#include "agent/front/front.h"

/* How long threads may be held while the GPU works off its queue, and so loses nothing. */
#define OWN_HOLD_NS (500 * NS_PER_MS)
#define NEEDED_HOLD_NS (2 * NS_PER_S)
#define BRIEF_HOLD_NS (5 * NS_PER_MS)

#define SETTLING_NS (2 * NS_PER_S)
#define FIRST_BACKOFF_NS (100 * NS_PER_MS)
#define LONGEST_BACKOFF_NS (30 * NS_PER_S)
#define STAYING_NS (2 * NS_PER_S) /* after which a visit that cannot end is worth a message */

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
    while (front_is_new()) /* for a second at most */
        sleep_ns(CHECK_NS);
    if (driver.CtxRecordEvent && front_knows_captures())
        return hold_threads(&presence->hold, is_needed ? NEEDED_HOLD_NS : OWN_HOLD_NS);
    return hold_threads_blindly();
}

/*
 * A CUPTI that has been finalized before can crash unless the front has graph calls take turns. So
 * can one that has started late, while it first meets the graphs that are older than itself.
 */
static void retire_front_if_safe(struct presence *presence, bool has_started_late)
{
    bool has_visited = RELAXED(agent.counters[GPUTAP_VISITS]);

    presence->keeps_front = has_visited || (has_started_late && front_age_ns());
    presence->front_leaves_ns = has_visited ? UINT64_MAX : now_ns() + SETTLING_NS;
    if (!presence->keeps_front) {
        front_retire();
        return;
    }
    front_set_visited(true);
    front_narrow();
    log_debug("the front stays%s", has_visited ? "" : " for a moment");
}

/* A capture that the front saw begin would seem open for ever, if it did not see the end too. */
void transition_dismiss_front(struct presence *presence)
{
    if (!presence->keeps_front || now_ns() < presence->front_leaves_ns)
        return;
    presence->front_leaves_ns = now_ns() + SETTLING_NS;
    if (!barrier_stop_captures(BRIEF_HOLD_NS))
        return;
    presence->keeps_front = false;
    front_retire();
    barrier_open();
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
    front_note_cupti(cupti_handle(presence->session.cupti));
    presence->whereabouts = is_visit ? CUPTI_VISITING : CUPTI_RESIDENT;
    presence->after_cupti_starts();
    sources_take_session(presence->sources, session, is_late);
    if (is_visit && agent.state != GPUTAP_OFF)
        cupti_begin_visit(session);
    if (is_visit)
        front_set_visited(true);
    else
        retire_front_if_safe(presence, is_late);
    return true;
}

void transition_start(struct presence *presence, bool is_visit, bool is_late, bool is_needed)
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

void transition_settle(struct presence *presence, bool is_continuous)
{
    cupti_settle(context_of(presence)->session, is_continuous);
    presence->whereabouts = CUPTI_RESIDENT;
    front_yield_cupti();
    retire_front_if_safe(presence, false);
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
    transition_settle(presence, !cupti_can_stop_tracing(presence->session.cupti));
    return false;
}

bool transition_is_overdue(const struct presence *presence)
{
    return presence->whereabouts == CUPTI_VISITING && presence->overdue_ns &&
           now_ns() > presence->overdue_ns + STAYING_NS;
}

/* A tool that is starting is past start-up and not in a capture, and would fail if CUPTI stayed. */
static const char *why_too_early(void)
{
    if (front_has_other_tool())
        return NULL;
    if (!front_knows_captures())
        return "the program may be inside a stream capture that the front missed";
    return front_is_past_start_up() ? NULL : "the program may still be starting CUDA";
}

/* A context can end while the barrier closes, so the question is asked on both sides of that. */
static const char *hold_for_end(struct presence *presence)
{
    const char *obstacle = why_too_early() ?: hold_threads(&presence->hold, NEEDED_HOLD_NS);

    if (!obstacle && (obstacle = why_too_early()))
        barrier_open();
    return obstacle;
}

void transition_end_visit(struct presence *presence)
{
    struct source_context *context = context_of(presence);

    presence->overdue_ns = presence->overdue_ns ?: now_ns();
    if (!is_front_tight(presence))
        return;

    const char *obstacle = hold_for_end(presence);
    if (obstacle) {
        bool is_early = why_too_early();

        postpone(presence, obstacle, front_has_other_tool() || is_early);
        if (transition_is_overdue(presence) && !is_early && !presence->has_said_it_stays) {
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
        transition_settle(presence, true);
        barrier_open();
        return;
    }
    sources_drop_session(presence->sources);
    front_set_visited(false);

    double held_ms = release_threads(presence);
    front_yield_cupti();
    presence->whereabouts = CUPTI_AWAY;
    presence->ended_ns = now_ns();
    context->visit.is_possible = true; /* until the next tick has looked into it */
    allowance_charge_leak(&presence->allowance, presence->ended_ns, contexts);
    allowance_charge_time(&presence->allowance, context->long_window_ns - presence->cost_before_ns);
    counter_add(GPUTAP_VISITS, 1);
    log_debug("visit %u ended, holding threads for %.1f ms", presence->visits, held_ms);
    if (!options.visits_regularly || options.visit_every_ns)
        front_narrow();
}
