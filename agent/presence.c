#include "agent/presence.h"

#include "agent/base/driver.h"
#include "agent/base/options.h"
#include "agent/base/problems.h"
#include "agent/front/front.h"
#include "agent/transition.h"
#include "agent/visits.h"

void presence_init(struct presence *presence, struct source_set *sources,
                   void (*after_cupti_starts)(void))
{
    presence->sources = sources;
    presence->after_cupti_starts = after_cupti_starts;
    allowance_init(&presence->allowance, now_ns());
}

static void find_cupti(struct presence *presence)
{
    if (presence->has_looked)
        return;
    presence->has_looked = true;
    cupti_load(&presence->session.cupti, presence->unusable, sizeof presence->unusable);
    presence->after_cupti_starts();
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
    if (sources_need_session(presence->sources) && !*presence->unusable &&
        !visits_can_end(presence))
        return "it can leave again only from CUDA 12.8 on";
    return NULL;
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
        transition_start(presence, false, is_late, true);
        if (*presence->unusable)
            fault(ENOTSUP, "%s", presence->unusable);
        return;
    }
    transition_settle(presence, presence->session.is_continuous);
}

static bool is_front_needed(const struct presence *presence, bool is_wanted)
{
    if (presence->whereabouts != CUPTI_AWAY)
        return presence->keeps_front || presence->whereabouts == CUPTI_VISITING;
    return is_wanted || (options.always_watches_captures && agent.state != GPUTAP_OFF);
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
            visits_consider(presence, is_late);
        if (why && presence->whereabouts != CUPTI_RESIDENT)
            return false;
    }
    if (presence->whereabouts == CUPTI_VISITING)
        visits_tend(presence, is_wanted);
    transition_dismiss_front(presence);
    if (has_front && !is_front_needed(presence, is_wanted))
        front_remove();
    else if (has_front && !is_wanted && presence->whereabouts == CUPTI_AWAY)
        front_place(is_late); /* in libraries that have been loaded since */
    if (!is_wanted || presence->whereabouts != CUPTI_AWAY)
        return true;

    bool is_impossible = visits_why_impossible(presence);
    context_of(presence)->visit.is_possible =
        !is_impossible && !presence->is_refused && presence->backoff_ns < NS_PER_S;
    return is_impossible || !sources_need_session(presence->sources);
}

void presence_step(struct presence *presence)
{
    if (presence->whereabouts == CUPTI_VISITING)
        visits_tend(presence, presence->is_wanted && agent.state != GPUTAP_OFF);
    else if (presence->whereabouts == CUPTI_AWAY && agent.state == GPUTAP_COLLECTING &&
             !sources_need_session(presence->sources))
        visits_consider(presence, true);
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
    *note = visits_why_impossible(presence) ?: presence->why_refused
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
        status->flags |= describe_absence(presence, &note) |
                         (visits_why_impossible(presence) ? 0 : GPUTAP_BETWEEN_VISITS);
    } else if (transition_is_overdue(presence)) {
        status->flags |= GPUTAP_STAYING;
        note = presence->obstacle;
    }
    status->note = note && *note ? name_id(name_intern(note)) : 0;
    status->leaked_bytes = presence->allowance.leaked_bytes;
    status->leak_limit_bytes = allowance_limit_bytes(&presence->allowance, now);
}
