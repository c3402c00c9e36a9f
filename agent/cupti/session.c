#include "agent/cupti/session.h"

#include <stdlib.h>

#include "agent/base/graph_ids.h"
#include "agent/base/log.h"
#include "agent/base/options.h"
#include "agent/base/problems.h"
#include "agent/cupti/activity.h"
#include "agent/cupti/callbacks.h"
#include "agent/cupti/launches.h"
#include "agent/cupti/state.h"
#include "agent/cupti/tracing.h"

void cupti_add_thread_part(struct session_options *session)
{
    session->thread_offset = threads_add_part((struct thread_part){
        sizeof(struct launch_tracker), &session->thread_offset, .release = launches_abandon});
}

int cupti_choose_tracing(struct session_options *session, bool is_late)
{
    const struct cupti_library *cupti = session->cupti;
    bool can_stop = !has_quirk(cupti, QUIRK_CANNOT_STOP_TRACING);
    char name[32];

    cupti_version_name(cupti->version, name);
    if (!can_stop && options.tracing == TRACING_WINDOWS) {
        fault(ENOTSUP,
              "GPUTAP_TRACING=windows, and trace windows are unsafe with CUPTI %s; use "
              "CUPTI 13.0 Update 1 or later",
              name);
        return -ENOTSUP;
    }
    if (has_quirk(cupti, QUIRK_FAILS_THREADED_GRAPHS) && options.tracing != TRACING_CONTINUOUS) {
        fault(ENOTSUP,
              "CUPTI %s can fail a program that launches graphs from several threads; use 13.0 "
              "Update 1 or later, or set GPUTAP_TRACING=continuous if one thread launches them all",
              name);
        return -ENOTSUP;
    }
    if (is_late && has_quirk(cupti, QUIRK_CRASHES_ON_LATE_START)) {
        fault(
            ENOTSUP,
            "CUPTI %s can crash a program that is already running; start the program "
            "under `gputap record`, or with GPUTAP_START=load, or use CUPTI 13.0 Update 1 or later",
            name);
        return -ENOTSUP;
    }
    session->is_continuous = !can_stop || options.tracing == TRACING_CONTINUOUS;
    log_debug("tracing %s", session->is_continuous ? "continuously" : "in windows");
    return 0;
}

struct cupti_session *cupti_open(const struct session_options *wanted, char *why, size_t size)
{
    struct cupti_session *session = calloc(1, sizeof *session);

    if (!session) {
        fault(ENOMEM, "out of memory for a CUPTI session");
        return NULL;
    }
    session->cupti = wanted->cupti;
    session->listener = wanted->listener;
    session->thread_offset = wanted->thread_offset;
    session->tracing.is_continuous = wanted->is_continuous || wanted->is_visit;
    session->is_visit = wanted->is_visit;
    session->ids.correlation_base = agent.last_correlation_id;
    session->ids.graph_base = graph_ids_highest();
    pthread_mutex_init(&session->kinds.lock, NULL);
    pthread_mutex_init(&session->activity.lock, NULL);
    agent.session = session;
    if (!buffers_init(&session->buffers) && !callbacks_subscribe(session, why, size))
        activity_register(session);
    if (session->subscriber)
        return session;
    cupti_close(session);
    return NULL;
}

/* The calls that the barrier watches are enabled only to see whether any gets round the front. */
int cupti_begin_visit(struct cupti_session *session)
{
    return callbacks_enable(session, DRIVER_LAUNCHES | GPU_WORK_CALLS)
               ?: tracing_begin_visit(session);
}

int cupti_close(struct cupti_session *session)
{
    if (session->subscriber) {
        CUPTI_CALL(session->cupti, ActivityFlushAll, CUPTI_FLUSH_FORCED);
        if (CUPTI_CALL(session->cupti, Finalize))
            return -EIO;
        agent.last_correlation_id = launches_last_id(session);
    }
    agent.session = NULL;
    buffers_free(&session->buffers);
    free(session);
    return 0;
}

void cupti_settle(struct cupti_session *session, bool is_continuous)
{
    session->ids.graph_base = graph_ids_highest();
    session->is_visit = false;
    tracing_settle(session, is_continuous);
}

bool cupti_is_visit(const struct cupti_session *session)
{
    return session->is_visit;
}

bool cupti_has_bypass(const struct cupti_session *session)
{
    return session->callbacks.bypass;
}

const char *cupti_take_bypass(struct cupti_session *session)
{
    return atomic_exchange(&session->callbacks.bypass, NULL);
}
