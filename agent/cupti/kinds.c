#include "agent/cupti/kinds.h"

#include "agent/cupti/state.h"

static const __u32 numbers[RECORD_KINDS] = {CUPTI_KIND_CONCURRENT_KERNEL, CUPTI_KIND_COPY,
                                            CUPTI_KIND_MEMSET, CUPTI_KIND_PEER_COPY,
                                            CUPTI_KIND_STREAM};

static int switch_kind(struct cupti_session *session, size_t kind)
{
    bool is_held = session->kinds.holders[kind], *is_on = &session->kinds.is_on[kind];
    int error = 0;

    if (is_held && !*is_on) {
        error = CUPTI_CALL(session->cupti, ActivityEnable, numbers[kind]);
        *is_on = !error;
    } else if (!is_held && *is_on && !session->is_visit &&
               !has_quirk(session->cupti, QUIRK_CANNOT_STOP_TRACING)) {
        error = CUPTI_CALL(session->cupti, ActivityDisable, numbers[kind]);
        *is_on = false;
    }
    return error;
}

static int change(struct cupti_session *session, unsigned set, int holders)
{
    int cancel_state, error = 0;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&session->kinds.lock);
    for (size_t step = 0; step < RECORD_KINDS; step++) {
        size_t kind = holders > 0 ? step : RECORD_KINDS - 1 - step;

        if (!(set >> kind & 1))
            continue;
        session->kinds.holders[kind] += (unsigned)holders;
        if (holders > 0 ? !error : !session->kinds.holders[kind])
            error = switch_kind(session, kind);
    }
    pthread_mutex_unlock(&session->kinds.lock);
    pthread_setcancelstate(cancel_state, NULL);
    return error;
}

int kinds_hold(struct cupti_session *session, unsigned set)
{
    return change(session, set, 1);
}

void kinds_release(struct cupti_session *session, unsigned set)
{
    change(session, set, -1);
}

void kinds_force_flush(struct cupti_session *session)
{
    pthread_mutex_lock(&session->kinds.lock);
    if (!session->kinds.is_on[0])
        CUPTI_CALL(session->cupti, ActivityFlushAll, CUPTI_FLUSH_FORCED);
    pthread_mutex_unlock(&session->kinds.lock);
}
