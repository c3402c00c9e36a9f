#include "agent/sources/steps/steps.h"

#include "agent/base/log.h"
#include "agent/output/probes.h"
#include "agent/sources/steps/anchors.h"
#include "agent/sources/steps/step_census.h"
#include "common/base.h"

/* A search goes on for both of these after its last find, so that outer loops can come round. */
#define SEARCH_NS (2 * NS_PER_S)
#define SEARCH_PASSES 6

#define SHORTEST_LOOP_NS 150e6
#define SEARCH_AGAIN_NS (60 * NS_PER_S)
#define SILENT_NS (1 * NS_PER_S) /* and SEARCH_PASSES passes, after which a loop has ended */

struct steps {
    struct source source;
    struct anchor *_Atomic chosen; /* or NULL */
    _Atomic uint64_t range_key;    /* a hash of the range's name that a collector has given, or 0 */
    const struct name *_Atomic range_name;
    struct step_census census;

    /* Worker only. */
    struct loop loop; /* of the chosen anchor */
    bool is_searching, was_greeting;
    uint64_t search_began_ns, search_ends_ns;
};

static struct steps *steps_of(struct source *source)
{
    return (struct steps *)source;
}

static struct anchors *anchors_of(const struct steps *steps, struct thread *thread)
{
    return thread_part(thread, steps->source.thread_offset);
}

static struct mark mark_of(const struct steps *steps, struct thread *thread)
{
    const struct source_context *context = steps->source.context;
    uint64_t graphs = RELAXED(launching(context, thread)->sites.launches[GRAPH]);

    return (struct mark){
        0, (uint32_t)(launches_of(context, thread) + (GRAPH_LAUNCHES - 1) * graphs), thread->waits};
}

static void note_launch(struct source *self, struct thread *thread)
{
    struct steps *steps = steps_of(self);
    struct launching_thread *caller = launching(self->context, thread);

    if (RELAXED(caller->site->head.is_watched)) {
        const struct anchor *chosen = RELAXED(steps->chosen), *anchor;

        caller->site->head.is_watched = false; /* first, in case the worker is setting it */
        anchor =
            anchors_mark(anchors_of(steps, thread), caller->site, mark_of(steps, thread), chosen);
        if (anchor)
            SET_RELAXED(caller->site->head.is_watched, true);
        if (anchor && anchor == chosen)
            step_census_turn(&steps->census, self->context);
    }
    if (RELAXED(self->context->watches_all_launches))
        step_census_add(&steps->census, caller);
}

static void end_launch(struct source *self, struct thread *thread, const struct launch *launch,
                       bool has_run)
{
    (void)launch;
    if (has_run)
        note_launch(self, thread);
}

static void on_range(struct source *self, const struct nvtx_range *range, uint64_t end_ns)
{
    struct steps *steps = steps_of(self);
    struct thread *thread;

    if (end_ns || range_key_of(range->name) != RELAXED(steps->range_key) ||
        !(thread = thread_self()))
        return;

    struct anchor *anchor = &anchors_of(steps, thread)->range;
    struct mark mark = mark_of(steps, thread);

    if (!RELAXED(steps->range_name))
        steps->range_name = name_intern(range->name);
    mark.ns = now_ns();
    anchor_mark(anchor, mark);
    if (anchor == RELAXED(steps->chosen))
        step_census_turn(&steps->census, self->context);
}

static void choose(struct steps *steps, struct anchor *anchor)
{
    steps->chosen = anchor;
    steps->loop = anchor ? anchor_judge(anchor) : (struct loop){0};
    steps->source.context->loops_found += anchor != NULL;
    step_census_restart(&steps->census, steps->source.context, anchor ? &steps->loop : NULL);
    if (anchor)
        log_debug("a step takes %.3f ms", steps->loop.mean_ns / 1e6);
}

static void forget_loops(struct steps *steps)
{
    struct thread *thread;

    choose(steps, NULL);
    steps->is_searching = false;
    steps->range_key = 0;
    steps->range_name = NULL;
    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        anchors_release(anchors_of(steps, thread), NULL);
        if (anchors_of(steps, thread)->range.marked)
            anchor_set(&anchors_of(steps, thread)->range, 0, (struct gputap_anchor){0});
    }
}

static bool has_ended(const struct anchor *anchor, const struct loop *loop, uint64_t now)
{
    return now > mark_at(anchor, anchor->marked - 1).ns +
                     MAX(SILENT_NS, (uint64_t)(SEARCH_PASSES * loop->mean_ns));
}

/*
 * A burst of launches looks like a step, and so does an inner loop until the outer has come round.
 */
static bool has_run_long_enough(const struct anchor *anchor, const struct loop *best)
{
    uint64_t marked = anchor->marked, oldest = MAX(anchor->first, marked - MIN(marked, MARKS / 2));
    double ns = (double)(mark_at(anchor, marked - 1).ns - mark_at(anchor, oldest).ns);

    return ns > MAX(SHORTEST_LOOP_NS, 2 * best->mean_ns) || marked - oldest == MARKS / 2;
}

static void search(struct steps *steps, uint64_t now)
{
    struct anchor *best = steps->chosen;
    struct loop best_loop =
        best && !has_ended(best, &steps->loop, now) ? steps->loop : (struct loop){0};
    bool starts_again = !steps->is_searching || now > steps->search_began_ns + SEARCH_AGAIN_NS;
    struct thread *thread;

    if (starts_again) {
        steps->search_began_ns = now;
        steps->search_ends_ns = now + MAX(SEARCH_NS, (uint64_t)(SEARCH_PASSES * best_loop.mean_ns));
    }
    steps->is_searching = true;
    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        struct anchors *anchors = anchors_of(steps, thread);

        if (!launches_of(steps->source.context, thread))
            continue;
        anchors_search(anchors, &launching(steps->source.context, thread)->sites, steps->chosen,
                       starts_again);
        for (struct anchor *anchor = anchors->at; anchor < anchors->at + ANCHORS; anchor++) {
            struct loop loop = anchor_judge_on_trial(anchor);

            if (anchor != steps->chosen && loop_beats(&loop, &best_loop) &&
                !has_ended(anchor, &loop, now) && has_run_long_enough(anchor, &best_loop)) {
                best = anchor;
                best_loop = loop;
            }
        }
    }
    if (best != steps->chosen) {
        choose(steps, best);
        steps->search_ends_ns = now + MAX(SEARCH_NS, (uint64_t)(SEARCH_PASSES * best_loop.mean_ns));
    } else if (best_loop.fit && now > steps->search_ends_ns) {
        steps->is_searching = false;
        for (unsigned i = 0; (thread = thread_at(i)); i++)
            anchors_release(anchors_of(steps, thread), best);
    }
}

/* The range is the step on the first thread that repeats it. */
static void follow_range(struct steps *steps)
{
    struct thread *thread;

    for (unsigned i = 0; !steps->chosen && steps->range_name && (thread = thread_at(i)); i++) {
        struct anchor *anchor = &anchors_of(steps, thread)->range;

        if (anchor->marked <= anchor->first + 1)
            continue;
        anchor->key = steps->range_key;
        anchor->what = (struct gputap_anchor){name_id(steps->range_name), 0, GPUTAP_ANCHOR_RANGE};
        choose(steps, anchor);
    }
}

static void send_steps(struct anchor *anchor)
{
    struct {
        struct gputap_steps fixed;
        struct gputap_step at[500];
    } message = {.fixed = {MESSAGE_HEAD(GPUTAP_MSG_STEPS, message.fixed), anchor->what}};
    struct gputap_message *head = &message.fixed.head;
    uint64_t marked = anchor->marked;

    head->stride = sizeof message.at[0];
    if (marked > anchor->sent + MARKS * 3 / 4) /* the oldest may be overwritten at any moment */
        anchor->sent = marked - MARKS * 3 / 4;
    for (; anchor->sent + 1 < marked; anchor->sent++) {
        uint64_t start_ns = mark_at(anchor, anchor->sent).ns;

        message.at[head->count++] =
            (struct gputap_step){start_ns, mark_at(anchor, anchor->sent + 1).ns - start_ns};
        if (head->count == COUNT_OF(message.at))
            message_flush(head);
    }
    message_flush(head);
}

static void tick(struct source *self)
{
    struct steps *steps = steps_of(self);
    const struct requests *requests = &self->context->requests;
    uint64_t now = now_ns();

    if (!self->is_running)
        return;
    step_census_collect(&steps->census, self->context);
    if (requests->step_range != steps->range_key) {
        forget_loops(steps);
        steps->range_key = requests->step_range;
        self->observes_ranges = requests->step_range;
    }
    if (steps->chosen && (steps->is_searching || steps->census.stage == CENSUS_RESTING))
        steps->loop = anchor_judge(steps->chosen);
    if (steps->range_key)
        follow_range(steps);
    else if (steps->is_searching || !steps->chosen || has_ended(steps->chosen, &steps->loop, now) ||
             now > steps->search_began_ns + SEARCH_AGAIN_NS)
        search(steps, now);

    bool is_greeting = requests->is_greeting && !steps->was_greeting;
    steps->was_greeting = requests->is_greeting;
    if (!steps->chosen || (steps->is_searching && !steps->loop.fit))
        return;
    if (is_greeting)
        step_census_restart(&steps->census, self->context, &steps->loop);
    send_steps(steps->chosen);
    step_census_arm(&steps->census, steps->chosen, &steps->loop);
}

static int start(struct source *self)
{
    tick(self);
    return 0;
}

static int stop(struct source *self)
{
    self->observes_ranges = false;
    forget_loops(steps_of(self));
    return 0;
}

const struct source_type steps_source = {
    .size = sizeof(struct steps),
    .thread_size = sizeof(struct anchors),
    .is_wanted = has_message_listener,
    .start = start,
    .stop = stop,
    .tick = tick,
    .finish = tick,
    .end_launch = end_launch,
    .on_watched = note_launch,
    .on_range = on_range,
};
