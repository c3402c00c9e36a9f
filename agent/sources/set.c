#include "agent/sources/set.h"

#include "agent/base/memory.h"
#include "agent/cupti/callbacks.h"
#include "agent/cupti/tracing.h"
#include "common/base.h"

/* For a function that returns 0 or -errno. */
#define CALL_IF_SET(source, function, ...)                                                         \
    ((source)->type->function ? (source)->type->function(source, ##__VA_ARGS__) : 0)

static void take_shared_part(void *context, struct thread *thread)
{
    stack_walker_reset(&launching(context, thread)->walker);
    stack_owner_note(&launching(context, thread)->owner);
}

static void take_own_part(void *context, struct thread *thread)
{
    struct source *source = context;

    if (source->type->on_thread)
        source->type->on_thread(source, thread);
}

static void on_range(void *context, const struct nvtx_range *range, uint64_t end_ns)
{
    struct source_set *set = context;
    int saved_errno = errno;

    for (struct source **source = set->at; source < set->at + SOURCES; source++)
        if ((*source)->is_running && (*source)->observes_ranges && agent.state != GPUTAP_OFF)
            (*source)->type->on_range(*source, range, end_ns);
    errno = saved_errno;
}

/* An observer has each range look at the clock, so there is one only while a source needs it. */
static void follow_ranges(struct source_set *set)
{
    bool is_needed = false;

    for (struct source **source = set->at; source < set->at + SOURCES; source++)
        is_needed |= (*source)->is_running && (*source)->observes_ranges;
    ranges_observe(is_needed ? &set->ranges : NULL);
}

int sources_init(struct source_set *set, const struct source_type *const types[static SOURCES])
{
    set->ranges = (struct nvtx_observer){on_range, set};
    for (enum source_id id = 0; id < SOURCES; id++) {
        const struct source_type *type = types[id];
        struct source *source = set->at[id] = memory_reserve(type->size);

        if (!source)
            return -ENOMEM;
        source->type = type;
        source->context = &set->context;
        source->thread_offset = threads_add_part(
            (struct thread_part){type->thread_size, source, .take = take_own_part});
        set->told_of_launches |= (unsigned)(type->begin_launch || type->end_launch) << id;
        set->told_of_watched |= (unsigned)(type->on_watched != NULL) << id;
        set->told_of_memory |= (unsigned)(type->on_memory != NULL) << id;
        set->need_launch_times |= (unsigned)type->needs.launch_times << id;
        set->need_session |= (unsigned)type->needs.session << id;

        int error = CALL_IF_SET(source, init);
        if (error)
            return error;
    }
    set->context.thread_offset = threads_add_part((struct thread_part){
        sizeof(struct launching_thread), &set->context, .take = take_shared_part});
    return 0;
}

int sources_take_session(struct source_set *set, struct cupti_session *session, bool is_late)
{
    int error = 0;

    set->context.session = session;
    set->context.visit.is_ending = false;
    for (enum source_id id = 0; id < SOURCES && !error; id++) {
        error = CALL_IF_SET(set->at[id], on_session, is_late);
        if (!error && set->started >> id & 1)
            error = callbacks_enable(session, set->at[id]->type->needs.callbacks);
    }
    return error;
}

void sources_drop_session(struct source_set *set)
{
    set->context.session = NULL;
    for (enum source_id id = 0; id < SOURCES; id++) {
        set->at[id]->held = 0;
        if (set->at[id]->type->after_session)
            set->at[id]->type->after_session(set->at[id]);
    }
}

static bool conflict(const struct source_set *set, enum source_id id, unsigned others)
{
    for (enum source_id other = 0; other < SOURCES; other++)
        if (others >> other & 1 && (set->at[id]->type->conflicts >> other & 1 ||
                                    set->at[other]->type->conflicts >> id & 1))
            return true;
    return false;
}

static unsigned requested_sources(const struct source_set *set)
{
    const struct requests *requests = &set->context.requests;
    unsigned wanted = 0;

    for (enum source_id id = 0; id < SOURCES; id++)
        if (set->at[id]->type->is_wanted(requests) && !conflict(set, id, wanted))
            wanted |= 1U << id;
    return wanted;
}

static unsigned wanted_sources(const struct source_set *set)
{
    bool has_session = set->context.session && !set->context.visit.is_ending;

    return requested_sources(set) & ~(has_session ? 0 : set->need_session);
}

bool sources_need_session(const struct source_set *set)
{
    return set->context.requests.set & REQUEST_ALL || requested_sources(set) & set->need_session;
}

bool sources_use_session(const struct source_set *set)
{
    return set->started & set->need_session;
}

static int hold_tracing(struct source *source, bool on)
{
    struct cupti_session *session = session_of(source);

    return session ? tracing_hold(session, &source->held, on ? source->type->needs.tracing : 0) : 0;
}

static int meet_needs(struct source *source)
{
    struct cupti_session *session = session_of(source);

    return hold_tracing(source, true)
               ?: session ? callbacks_enable(session, source->type->needs.callbacks)
                          : 0;
}

/*
 * A source has records from before tracing starts and calls from after, so no call lacks its own.
 */
static int start(struct source_set *set, enum source_id id)
{
    struct source *source = set->at[id];

    source->is_running = true;

    int error = meet_needs(source) ?: CALL_IF_SET(source, start);
    source->is_blocked = error == -EAGAIN;
    source->is_running = !error;
    if (error)
        hold_tracing(source, false);
    else
        set->started |= 1U << id;
    return error;
}

static void stop(struct source_set *set, enum source_id id)
{
    struct source *source = set->at[id];

    if (CALL_IF_SET(source, stop) == -EAGAIN)
        return;
    set->started &= ~(1U << id);
    source->is_running = false;
    hold_tracing(source, false);
}

int sources_begin(struct source_set *set)
{
    unsigned wanted = wanted_sources(set);
    int error = 0;

    for (enum source_id id = 0; id < SOURCES && !error; id++) {
        /* This can take 100 ms, which had better pass before the collector's clock starts. */
        if (wanted >> id & 1 && set->at[id]->type->needs.tracing & TRACE_TRANSFERS)
            error = callbacks_watch_calls(set->context.session);
        error = error ?: CALL_IF_SET(set->at[id], make_way);
    }
    return error ?: start(set, SOURCE_KERNELS);
}

int sources_update(struct source_set *set)
{
    unsigned wanted = agent.state == GPUTAP_COLLECTING ? wanted_sources(set) : 0;

    for (enum source_id id = SOURCES; id-- > 0;) {
        set->at[id]->is_blocked = false;
        if ((set->started & ~wanted) >> id & 1)
            stop(set, id);
    }
    for (enum source_id id = 0; id < SOURCES; id++) {
        bool is_due = (wanted & ~set->started) >> id & 1 && !conflict(set, id, set->started);
        /* One that is running may have a new session under it. */
        int error = is_due                              ? start(set, id)
                    : (wanted & set->started) >> id & 1 ? meet_needs(set->at[id])
                                                        : 0;

        if (error && error != -EAGAIN)
            return error;
    }
    follow_ranges(set);
    return 0;
}

void sources_flush(struct source_set *set)
{
    for (enum source_id id = 0; id < SOURCES; id++)
        if (set->at[id]->type->flush)
            set->at[id]->type->flush(set->at[id]);
}

void sources_tick(struct source_set *set)
{
    for (enum source_id id = 0; id < SOURCES; id++)
        if (set->at[id]->type->tick)
            set->at[id]->type->tick(set->at[id]);
}

void sources_hurry(struct source_set *set)
{
    for (enum source_id id = 0; id < SOURCES; id++)
        if (set->at[id]->type->hurry)
            set->at[id]->type->hurry(set->at[id]);
}

uint64_t sources_next_wake_ns(const struct source_set *set)
{
    uint64_t next_ns = UINT64_MAX;

    for (enum source_id id = 0; id < SOURCES; id++)
        if (set->at[id]->is_running && set->at[id]->type->wake)
            next_ns = MIN(next_ns, set->at[id]->wake_ns);
    return next_ns;
}

void sources_wake(struct source_set *set)
{
    for (struct source **source = set->at; source < set->at + SOURCES; source++)
        if ((*source)->is_running && (*source)->type->wake && now_ns() >= (*source)->wake_ns)
            (*source)->wake_ns = (*source)->type->wake(*source);
}

void sources_finish(struct source_set *set)
{
    for (enum source_id id = SOURCES; id-- > 0;)
        if (set->at[id]->is_running && set->at[id]->type->finish)
            set->at[id]->type->finish(set->at[id]);
}

bool sources_are_blocked(const struct source_set *set)
{
    for (enum source_id id = 0; id < SOURCES; id++)
        if (set->at[id]->is_blocked)
            return true;
    return false;
}
