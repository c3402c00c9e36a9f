#include "agent/sources/progress/pause.h"

#include "agent/base/options.h"
#include "agent/output/probes.h"

#define LONGEST_REPEAT_NS (60 * NS_PER_S)

/* What the GPU is allowed for the launches that it may be at, beyond GPUTAP_STUCK_AFTER. */
#define USUAL_TIMES 2      /* their usual time */
#define UNKNOWN_LAUNCH 0.5 /* this and the next are multiples of that option */
#define UNKNOWN_WORK 10.0

static void send(struct pause *pause, uint64_t now, size_t candidates)
{
    struct gputap_pause *fixed = &pause->message.fixed;

    for (size_t i = 0; i < candidates; i++) {
        const struct candidate_site *each = &pause->candidates.at[i];

        pause->message.at[i] = (struct gputap_candidate){
            each->site->key, site_stacks_send(pause->stacks, each->site),
            (__u64)site_usual_ns(each->site), each->launches, each->has_started};
    }
    fixed->time_ns = now;
    fixed->launches = candidates ? pause->candidates.launches : 0;
    fixed->head.count = (__u16)candidates;
    fixed->head.stride = sizeof pause->message.at[0];
    message_send(&fixed->head, sizeof *fixed + candidates * sizeof pause->message.at[0]);
    pause->is_told = true;
}

void pause_end(struct pause *pause, uint64_t now)
{
    struct gputap_pause *fixed = &pause->message.fixed;

    fixed->flags |= GPUTAP_PAUSE_HAS_ENDED;
    if (pause->is_told)
        send(pause, now, 0);
    *fixed = (struct gputap_pause){MESSAGE_HEAD(GPUTAP_MSG_PAUSE, *fixed), .start_ns = now};
    pause->is_told = pause->is_idle = false;
    pause->busy_streams = 0;
    pause->threads_due_ns = 0;
}

void pause_begin(struct pause *pause, bool is_late)
{
    struct thread *thread;

    for (unsigned i = 0; (thread = thread_at(i)); i++)
        ((struct watched_thread *)thread_part(thread, pause->source->thread_offset))->first_launch =
            RELAXED(thread->history.count);
    pause->is_told = false;
    pause->has_been_idle = !is_late;
    pause_end(pause, now_ns());
    pause->message.fixed.flags = is_late ? GPUTAP_PAUSE_IS_OLDER : 0;
}

/* Whether a thread has been in one wait for the GPU since the last look; or is in any call. */
static bool has_waiting_thread(const struct pause *pause, bool in_any_call)
{
    struct thread *thread;
    bool has_any = false;

    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        struct watched_thread *own = thread_part(thread, pause->source->thread_offset);
        uint32_t waits = RELAXED(thread->waits);

        has_any |=
            thread->taken && (in_any_call ? RELAXED(thread->is_in_driver)
                                          : RELAXED(thread->is_waiting) && waits == own->waits);
        own->waits = waits;
    }
    return has_any;
}

/*
 * Launches end unseen between picks, so a queue of slow ones must not pass for a hang. That may be
 * those that were never timed, or a run at one site that has been given more to do.
 */
static double allowed_ns(const struct pause *pause, bool is_queue_known)
{
    const struct candidates *candidates = &pause->candidates;
    uint32_t unknown = MAX(candidates->untimed_launches, 1);

    for (size_t i = 0; i < candidates->count; i++)
        unknown = MAX(unknown, candidates->at[i].launches);
    is_queue_known &= !candidates->has_backlog || pause->has_been_idle;

    double times =
        is_queue_known ? MIN(UNKNOWN_LAUNCH * (unknown - 1), UNKNOWN_WORK) : UNKNOWN_WORK;
    return (1 + times) * (double)options.stuck_after_ns + USUAL_TIMES * candidates->usual_ns;
}

/* A pause that is no hang is told of too, since other ranks may be stuck waiting for this one. */
static void tell(struct pause *pause, uint64_t now)
{
    const struct gputap_pause *fixed = &pause->message.fixed;
    uint64_t age_ns = pause_age_ns(pause, now);
    bool is_busy = is_known_busy(pause), is_older = fixed->flags & GPUTAP_PAUSE_IS_OLDER;
    bool is_due = now >= pause->threads_due_ns || (is_busy && now >= fixed->time_ns + NS_PER_S);

    if (!is_due || (!is_older && age_ns < options.stuck_after_ns / 2))
        return;
    if (now >= pause->threads_due_ns) {
        host_threads_send(&pause->threads, pause->source->context,
                          !is_busy   ? DRIVER_THREADS
                          : is_older ? ALL_THREADS
                                     : PYTHON_THREADS);
        pause->threads_due_ns = now + MIN(age_ns, LONGEST_REPEAT_NS);
    }
    send(pause, now, is_busy ? pause->candidates.count : 0);
}

bool are_all_idle(const struct stream_states *states)
{
    for (size_t i = 0; i < states->count; i++)
        if (states->at[i].state != GPU_IDLE)
            return false;
    return states->count;
}

static void judge(struct pause *pause, const struct stream_states *states, uint64_t now)
{
    static const struct stream_states unknown;
    struct gputap_pause *fixed = &pause->message.fixed;

    fixed->flags |= GPUTAP_PAUSE_IS_BUSY;
    fixed->device = states && states->busy ? states->device : fixed->device;
    candidates_find(&pause->candidates, pause->source->thread_offset, states ?: &unknown);
    if (!(fixed->flags & GPUTAP_PAUSE_IS_STUCK) &&
        (double)pause_age_ns(pause, now) > allowed_ns(pause, states)) {
        fixed->flags |= GPUTAP_PAUSE_IS_STUCK;
        pause->threads_due_ns = 0;
    }
}

/* A stream that has become idle shows progress too. */
void pause_look(struct pause *pause, const struct stream_states *states, uint64_t now)
{
    bool is_busy =
        has_waiting_thread(pause, !states && !pause->is_idle) || (states && states->busy);

    if (states && (states->busy < pause->busy_streams || (is_known_busy(pause) && !is_busy))) {
        pause_end(pause, now);
        return;
    }
    if (states) {
        pause->busy_streams = states->busy;
        pause->is_idle = !is_busy && are_all_idle(states);
    }
    if (is_busy)
        judge(pause, states, now);
    tell(pause, now);
}
