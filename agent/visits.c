#include "agent/visits.h"

#include "agent/base/driver.h"
#include "agent/base/options.h"
#include "agent/base/problems.h"
#include "agent/front/contexts.h"
#include "agent/front/front.h"
#include "agent/requests.h"
#include "agent/transition.h"

#define SHORTEST_VISIT_NS (50 * NS_PER_MS)
#define SHORTEST_FIRST_VISIT_NS (300 * NS_PER_MS)
#define LONGEST_VISIT_NS (1 * NS_PER_S)
#define LONGEST_FIRST_VISIT_NS (5 * NS_PER_S)
#define FIRST_VISIT_COST_NS 10e6
#define EMPTY_VISIT_NS (60 * NS_PER_S)
#define SILENCE_NS (1 * NS_PER_S)

#define LEAST_FREE_BYTES ((size_t)256 << 20)

bool visits_can_end(const struct presence *presence)
{
    return driver.CtxRecordEvent && cupti_can_visit(presence->session.cupti);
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

    /* Tracing costs little while launches are few, and a short program is then traced whole. */
    if (presence->is_from_start && !options.visits_regularly &&
        now < first + LONGEST_FIRST_VISIT_NS &&
        context->long_window_ns < presence->cost_before_ns + FIRST_VISIT_COST_NS)
        return false;

    uint64_t shortest = presence->is_from_start ? SHORTEST_FIRST_VISIT_NS : SHORTEST_VISIT_NS;
    return now >= first + CLAMP(2 * (MAX(newest, first) - first), shortest, LONGEST_VISIT_NS);
}

/* A program in which the front sees no launch may be calling round it. Only a visit can tell. */
static bool is_visit_useful(const struct presence *presence, bool is_late, uint64_t now)
{
    if (options.visits_regularly && now >= presence->ended_ns + options.visit_every_ns)
        return !is_late || (front_is_past_start_up() && front_knows_captures());
    if (!front_has_seen_launch())
        return !presence->visits &&
               (!is_late || (front_age_ns() > SILENCE_NS && contexts_discover()));
    return context_of(presence)->visit.is_wanted;
}

const char *visits_why_impossible(struct presence *presence)
{
    if (front_has_other_tool())
        return OTHER_TOOL;
    if (*presence->unusable && !presence->has_warned && agent.state != GPUTAP_OFF)
        problem_report(0, "cupti", "the profile will be coarser: %s", presence->unusable);
    presence->has_warned |= *presence->unusable != '\0';
    if (*presence->unusable)
        return presence->unusable;
    return visits_can_end(presence) ? NULL
                                    : "CUPTI can leave a process again only from CUDA 12.8 on; "
                                      "GPUTAP_TRACING=continuous keeps it in";
}

static const char *why_short_of_memory(enum refusal refusal, bool is_late)
{
    if (refusal == REFUSED_FOR_TODAY)
        return "visits have leaked as much GPU memory as GPUTAP_VISIT_LEAK_MB allows for today";
    if (is_late && contexts_free_bytes() < LEAST_FREE_BYTES)
        return "the GPU has under 256 MB free, and a visit needs some";
    return NULL;
}

static bool is_visit_allowed(struct presence *presence, bool is_late, uint64_t now)
{
    enum refusal refusal =
        allowance_check(&presence->allowance, now, is_late ? contexts_discover() : 1);

    presence->why_refused = why_short_of_memory(refusal, is_late);
    presence->is_refused = refusal || presence->why_refused;
    if (presence->is_refused)
        presence->retry_ns = now + NS_PER_S;
    return !presence->is_refused;
}

/*
 * Nobody has chosen to slow the program for an optional timeline, so its visit begins as carefully
 * as one of the agent's own. Returns false if the agent may make one of those instead.
 */
static bool consider_optional_timeline(struct presence *presence, uint64_t now)
{
    if (sources_need_session(presence->sources)) {
        if (now >= presence->retry_ns)
            transition_start(presence, true, true, false);
        return true;
    }

    enum refusal refusal = allowance_check_timeline(&presence->allowance, now, contexts_discover());
    presence->why_refused = why_short_of_memory(refusal, true);
    if (presence->why_refused || refusal)
        return presence->why_refused;
    presence->retry_ns = 0;
    requests_grant_timeline();
    return true;
}

void visits_consider(struct presence *presence, bool is_late)
{
    uint64_t now = now_ns();

    allowance_charge_timeline(&presence->allowance, requests_take_granted_ns());
    if (visits_why_impossible(presence))
        return;
    if (is_late && context_of(presence)->requests.set & REQUEST_OPTIONAL_TIMELINE &&
        consider_optional_timeline(presence, now))
        return;
    if (sources_need_session(presence->sources))
        transition_start(presence, true, is_late, true);
    else if (!is_visit_useful(presence, is_late, now))
        presence->why_refused = presence->obstacle = NULL;
    else if (now >= presence->retry_ns && is_visit_allowed(presence, is_late, now))
        transition_start(presence, true, is_late, false);
}

void visits_tend(struct presence *presence, bool is_wanted)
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
        transition_end_visit(presence);
}
