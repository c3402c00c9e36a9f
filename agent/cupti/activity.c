#include "agent/cupti/activity.h"

#include "agent/base/log.h"
#include "agent/base/problems.h"
#include "agent/cupti/ids.h"
#include "agent/cupti/leaks.h"
#include "agent/cupti/state.h"
#include "agent/cupti/tracing.h"

enum {
    BUFFERS_PILING_UP = 512,
    KERNEL_RECORD_BYTES = 216,
};

#define PILE_PATIENCE_NS (30 * NS_PER_S)
#define FINISH_POLL_NS (5 * NS_PER_MS)

static void pass_batch(struct cupti_session *session)
{
    struct record_batch *batch = &session->activity.batch;

    if (batch->count)
        session->listener.on_records(session->listener.context, batch);
    session->activity.records_read += batch->count;
    batch->count = 0;
}

/* CUPTI cannot step over a half-written record, so the rest are counted by their bytes. */
static void count_unreadable(const __u8 *buffer, size_t used, const void *last_read)
{
    const __u8 *unread = last_read ? (const __u8 *)last_read + KERNEL_RECORD_BYTES : buffer;

    counter_add(GPUTAP_CUPTI_DROPPED,
                (uint64_t)MAX((buffer + used - unread) / KERNEL_RECORD_BYTES, 1));
}

/*
 * A flush that races with a graph launch can take a record for finished while the launching thread
 * is still writing it. The record then has no times yet, or an invalid kind. Returns whether the
 * buffer had such a record.
 */
static bool read_buffer(struct cupti_session *session, __u8 *buffer, size_t used)
{
    struct record_batch *batch = &session->activity.batch;
    struct cupti_kernel *record = NULL;
    bool has_unfinished = false;
    int result;

    pthread_mutex_lock(&session->activity.lock);
    while ((result = session->cupti->ActivityGetNextRecord(buffer, used, &record)) == CUPTI_OK) {
        if (record->kind == CUPTI_KIND_COPY || record->kind == CUPTI_KIND_MEMSET)
            leaks_note_transfer(session, (const void *)record);
        ids_translate(session, record);
        has_unfinished |= is_kernel_record(record) && !record->end;
        batch->records[batch->count++] = record;
        if (batch->count == COUNT_OF(batch->records))
            pass_batch(session);
    }
    pass_batch(session);
    pthread_mutex_unlock(&session->activity.lock);

    if (result == CUPTI_E_INVALID_KIND)
        count_unreadable(buffer, used, record);
    else if (result != CUPTI_E_NO_MORE_RECORDS)
        cupti_check(session->cupti, result, "cuptiActivityGetNextRecord");
    return has_unfinished || result != CUPTI_E_NO_MORE_RECORDS;
}

/* CUPTI calls this inside a traced launch. */
static void lend_buffer(__u8 **buffer, size_t *size, size_t *max_records)
{
    struct cupti_session *session = agent.session;
    int saved_errno = errno;

    *size = *max_records = 0;
    *buffer = session
                  ? buffers_lend(&session->buffers, tracing_is_held(session, TRACE_STREAMS), size)
                  : NULL;
    errno = saved_errno;
}

/* CUPTI calls this on its own thread, or on the worker inside a flush. */
static void take_back_buffer(void *context, __u32 stream, __u8 *buffer, size_t size, size_t used)
{
    struct cupti_session *session = agent.session;
    int saved_errno = errno;
    size_t dropped = 0;

    (void)size;
    if (!buffer || !session || agent.forked)
        return;

    bool has_unfinished = used && read_buffer(session, buffer, used);
    if (!CUPTI_CALL(session->cupti, ActivityGetNumDroppedRecords, context, stream, &dropped))
        counter_add(GPUTAP_CUPTI_DROPPED, dropped);
    buffers_take_back(&session->buffers, buffer, has_unfinished);
    errno = saved_errno;
}

int activity_register(struct cupti_session *session)
{
    const struct cupti_library *cupti = session->cupti;

    if (has_quirk(cupti, QUIRK_LEAKS_PER_THREAD_BUFFERS) &&
        CUPTI_CALL(cupti, ActivitySetAttribute, CUPTI_BUFFER_FOR_EACH_THREAD, &(size_t){1},
                   &(__u8){0}))
        return -EIO;
    return CUPTI_CALL(cupti, ActivityRegisterCallbacks, lend_buffer, take_back_buffer);
}

void activity_poll(struct cupti_session *session)
{
    uint64_t start = now_ns();

    buffers_age(&session->buffers, start);
    if (session->buffers.lent)
        CUPTI_CALL(session->cupti, ActivityFlushAll, 0);
    session->activity.longest_flush_ns = MAX(session->activity.longest_flush_ns, now_ns() - start);
    if (session->buffers.lent < BUFFERS_PILING_UP) {
        session->activity.uncrowded_ns = start;
    } else if (session->buffers.lent > MAX_BUFFERS) {
        fault(ENOBUFS, "CUPTI holds over %d MB of records and does not return them",
              MAX_BUFFERS * (BUFFER_BYTES >> 10) >> 10);
    } else if (start - session->activity.uncrowded_ns > PILE_PATIENCE_NS) {
        /* A kernel that never ends holds back every later record, so give that kernel up. */
        tracing_force_flush(session);
    }
}

static bool holds_awaited_records(const struct cupti_session *session)
{
    return session->buffers.lent && session->listener.awaits_records(session->listener.context);
}

void activity_finish(struct cupti_session *session, uint64_t patience_ns)
{
    uint64_t deadline = now_ns() + patience_ns;

    while (session->buffers.lent && !CUPTI_CALL(session->cupti, ActivityFlushAll, 0) &&
           holds_awaited_records(session) && now_ns() < deadline)
        sleep_ns(FINISH_POLL_NS);
    if (holds_awaited_records(session) && agent.state != GPUTAP_OFF)
        CUPTI_CALL(session->cupti, ActivityFlushAll, CUPTI_FLUSH_FORCED);
}

int activity_list_streams(struct cupti_session *session)
{
    return CUPTI_CALL(session->cupti, ActivityEnableAndDump, CUPTI_KIND_STREAM);
}

void activity_describe(struct cupti_session *session)
{
    log_debug("%llu records read; CUPTI holds %u buffers; longest flush %.1f ms",
              (unsigned long long)atomic_exchange(&session->activity.records_read, 0),
              session->buffers.lent, to_seconds(session->activity.longest_flush_ns) * 1e3);
    session->activity.longest_flush_ns = 0;
}
