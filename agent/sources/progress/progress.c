#include "agent/sources/progress/progress.h"

#include "agent/base/log.h"
#include "agent/base/options.h"
#include "agent/base/own_thread.h"
#include "agent/front/contexts.h"
#include "agent/front/front.h"
#include "agent/sources/progress/pause.h"

#define QUIET_NS (700 * NS_PER_MS) /* after which the driver is asked */
#define LOOK_NS (250 * NS_PER_MS)
#define DEPUTY_NS (500 * NS_PER_MS)
#define WORKER_AWAY_NS (1500 * NS_PER_MS)
/* If neither thread has looked for this long, the process was stopped. */
#define FROZEN_NS (3 * NS_PER_S)

/* Lock order: `lock`, then that of the store of stacks. No driver call is made under either. */
struct progress {
    struct source source;
    struct site_stacks stacks;
    atomic_uint batches;         /* of CUPTI's records */
    struct stream_states states; /* worker only */

    pthread_mutex_t lock;
    bool is_watching, has_deputy;
    uint64_t activity, ticked_ns, noted_ns, looked_ns;
    struct pause pause;
};

static struct progress *progress_of(struct source *source)
{
    return (struct progress *)source;
}

static void end_launch(struct source *self, struct thread *thread, const struct launch *launch,
                       bool has_run)
{
    (void)launch;
    if (has_run)
        site_stacks_note(&progress_of(self)->stacks, launching(self->context, thread),
                         RELAXED(thread->history.count));
}

static void on_records(struct source *self, const struct record_batch *batch)
{
    progress_of(self)->batches += batch->count > 0;
}

/* A number that changes whenever the GPU is given work, or some is seen to end. */
static uint64_t count_activity(const struct progress *progress)
{
    uint64_t count = progress->source.context->launches_finished + progress->batches;
    const struct thread *thread;

    for (unsigned i = 0; (thread = thread_at(i)); i++)
        count += RELAXED(thread->history.count) + RELAXED(thread->transfers);
    return count;
}

/* Hold the lock. Returns whether a pause has lasted long enough for another look. */
static bool is_time_to_look(struct progress *progress, uint64_t now)
{
    uint64_t activity = count_activity(progress);

    if (activity != progress->activity || now > progress->noted_ns + FROZEN_NS)
        pause_end(&progress->pause, now);
    progress->activity = activity;
    progress->noted_ns = now;
    return pause_age_ns(&progress->pause, now) >= MIN(QUIET_NS, options.stuck_after_ns / 2) &&
           now >= progress->looked_ns + LOOK_NS;
}

/*
 * A call that waits for a stuck GPU, such as a launch into a full queue, may hold a lock of the
 * driver's that the worker then waits for too. This thread stands in for the worker meanwhile.
 */
static void *deputize(void *context)
{
    struct progress *progress = context;

    pthread_setname_np(pthread_self(), DEPUTY_NAME);
    for (bool goes_on = true; goes_on;) {
        sleep_ns(DEPUTY_NS);
        pthread_mutex_lock(&progress->lock);

        uint64_t now = now_ns();
        goes_on = progress->has_deputy = progress->is_watching;
        if (goes_on && !agent.is_exiting && is_time_to_look(progress, now) &&
            now > progress->ticked_ns + WORKER_AWAY_NS)
            pause_look(&progress->pause, NULL, now);
        pthread_mutex_unlock(&progress->lock);
    }
    return NULL;
}

/* Without the front, launches may be seen, but no stream can be asked about. */
static void set_watching(struct progress *progress, bool is_watching)
{
    if (!is_watching && progress->is_watching)
        pause_end(&progress->pause, now_ns());
    progress->is_watching = is_watching;
    if (is_watching && !progress->has_deputy) {
        progress->has_deputy = true; /* one that cannot be had is not asked for again */
        if (own_thread_start(deputize, progress))
            log_debug("no thread can stand in for the worker during a hang");
    }
}

static void tick(struct source *self)
{
    struct progress *progress = progress_of(self);

    if (!self->is_running)
        return;
    pthread_mutex_lock(&progress->lock);
    progress->ticked_ns = now_ns();
    set_watching(progress, front_age_ns());
    if (stack_store_renew(&progress->stacks.store, &self->context->requests))
        progress->pause.threads_due_ns = 0;
    /* CUPTI starts only while the GPU is idle. */
    progress->pause.has_been_idle |= self->context->session != NULL;

    bool looks = progress->is_watching && is_time_to_look(progress, progress->ticked_ns);
    bool asks = !progress->pause.is_idle;
    pthread_mutex_unlock(&progress->lock);
    if (!looks)
        return;
    if (asks && !contexts_at(0))
        contexts_discover();
    if (asks)
        streams_poll_each(&progress->states, front_knows_captures());
    pthread_mutex_lock(&progress->lock);
    if (is_time_to_look(progress, now_ns())) { /* the driver may have taken long */
        progress->looked_ns = progress->noted_ns;
        pause_look(&progress->pause, &progress->states, progress->looked_ns);
    }
    pthread_mutex_unlock(&progress->lock);
}

/* A program may end as soon as its wait does. */
static void finish(struct source *self)
{
    struct progress *progress = progress_of(self);

    pthread_mutex_lock(&progress->lock);
    bool asks = progress->pause.is_told && is_known_busy(&progress->pause);
    progress->is_watching = false;
    pthread_mutex_unlock(&progress->lock);
    if (!asks)
        return;
    streams_poll_each(&progress->states, front_knows_captures());
    if (count_activity(progress) != progress->activity || are_all_idle(&progress->states))
        pause_end(&progress->pause, now_ns());
}

/* Only a program that is running already has the worker among its threads by now. */
static int start(struct source *self)
{
    struct progress *progress = progress_of(self);

    pthread_mutex_lock(&progress->lock);
    site_stacks_clear(&progress->stacks);
    progress->pause.source = self;
    progress->pause.stacks = &progress->stacks;
    pause_begin(&progress->pause, thread_at(0));
    progress->activity = count_activity(progress);
    progress->ticked_ns = progress->noted_ns = now_ns();
    set_watching(progress, front_age_ns());
    pthread_mutex_unlock(&progress->lock);
    return 0;
}

static int stop(struct source *self)
{
    struct progress *progress = progress_of(self);

    pthread_mutex_lock(&progress->lock);
    progress->is_watching = false;
    site_stacks_clear(&progress->stacks);
    pthread_mutex_unlock(&progress->lock);
    return 0;
}

static bool is_wanted(const struct requests *requests)
{
    return options.stuck_after_ns && has_message_listener(requests);
}

const struct source_type progress_source = {
    .size = sizeof(struct progress),
    .thread_size = sizeof(struct watched_thread),
    .is_wanted = is_wanted,
    .start = start,
    .stop = stop,
    .tick = tick,
    .finish = finish,
    .end_launch = end_launch,
    .on_records = on_records,
};
