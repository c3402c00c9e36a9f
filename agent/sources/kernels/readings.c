#include "agent/sources/kernels/readings.h"

#include <math.h>

#include "agent/front/stopwatch.h"
#include "agent/output/partitions.h"
#include "common/base.h"

/*
 * A site asks for a visit once it has been seen in two ticks. A collector waits 1.5 s at its end.
 */
#define AWAIT_REQUEST_NS (350 * NS_PER_MS)
#define AWAIT_VISIT_NS (1200 * NS_PER_MS)

#define OVERDUE_NS (500 * NS_PER_MS) /* from then on it is asked whether a launch has started */

#define FEW_REPLAYS 8 /* a graph with more can wait for a visit of its own */

struct round {
    struct kernels *kernels;
    uint64_t now, patience_ns;
    size_t running;
    bool may_wait;
};

static void add_kernel(struct round *round, struct admission *admission,
                       struct gputap_kernel kernel, double offset_ns, double ns)
{
    const struct pick *pick = &admission->pick;

    kernel.start_ns = pick->realtime_ns + (uint64_t)offset_ns;
    kernel.end_ns = kernel.start_ns + (uint64_t)llround(ns);
    kernel.correlation_id = pick->correlation_id;
    kernel.graph_id = pick->site->key.graph_id;
    kernel.device = pick->stopwatch->launched.device;
    kernel.stream = stream_id_shown(&round->kernels->stream_ids, pick->stopwatch->launched.stream);
    correlation_note_record(admission, true, round->now);
    kernels_add_to_message(round->kernels, kernel);
}

/* A conditional node runs a fraction of times in each launch, which adds up over picks. */
static void add_split(struct round *round, struct admission *admission,
                      struct calibration *calibration, double ns)
{
    const struct split_table *split = &calibration->split.known;
    double scale = ns / calibration->mean_ns, offset_ns = 0;

    for (struct split_node *node = split->at; node < split->at + split->count; node++) {
        for (node->runs_due += node->runs; node->runs_due >= 0.5F; node->runs_due--) {
            add_kernel(round, admission, node->kernel, offset_ns, scale * node->ns);
            offset_ns += scale * node->ns;
        }
    }
}

/* The graph by whose split this launch's time is divided, or NULL. */
static const struct site *splitting_site(const struct kernels *kernels, const struct pick *pick,
                                         enum gputap_timing timing)
{
    const struct site *site = pick->site;
    bool is_short_lived = site->key.graph_id == GPUTAP_OTHER_GRAPHS ||
                          site->head.launches - site->earlier_launches <= FEW_REPLAYS;

    if (!site->key.graph_id)
        return NULL;
    if (timing == GPUTAP_CALIBRATED)
        return site;
    return is_short_lived ? model_of(&kernels->calibrations.models, pick->graph_shape) : NULL;
}

static void send_judgement(struct round *round, struct admission *admission,
                           struct judgement judgement)
{
    struct kernels *kernels = round->kernels;
    const struct site *site = admission->pick.site;
    struct gputap_kernel kernel = admission->pick.stopwatch->launched;
    const struct site *split = splitting_site(kernels, &admission->pick, judgement.timing);

    kernels->message.fixed.timing = judgement.timing;
    kernels->message.fixed.shared_error = (__u32)(judgement.shared_error * 1e6);
    kernel.stream = stream_id_shown(&kernels->stream_ids, kernel.stream);
    partition_send(admission->partition, kernel.stream, kernel.stream);
    if (split) {
        add_split(round, admission, split->calibration, judgement.ns);
    } else {
        kernel.name =
            site->key.graph_id ? name_id(name_intern(GPUTAP_WHOLE_GRAPH)) : site->key.name;
        add_kernel(round, admission, kernel, 0, judgement.ns);
    }
    message_flush(&kernels->message.fixed.head);
    kernels->message.fixed.timing = GPUTAP_TRACED;
    kernels->message.fixed.shared_error = 0;
}

/* The site is treated as new, so that its next launches are picked and settle the doubt. */
static void doubt(struct admission *admission, double ns)
{
    admission->doubted_ns = (float)ns;
    SET_RELAXED(admission->pick.site->picks, 0);
    SET_RELAXED(admission->pick.site->head.need, 0);
}

static bool settle_doubt(struct round *round, struct admission *admission)
{
    const struct pick *pick = &admission->pick;
    bool may_wait = round->may_wait && round->now < pick->monotonic_ns + AWAIT_VISIT_NS;
    struct judgement judgement;

    if (!calibration_judge_again(pick->site, admission->doubted_ns, may_wait, &judgement))
        return false;
    send_judgement(round, admission, judgement);
    kernels_note_duration(round->kernels, pick, judgement.ns, sight_of(pick->stopwatch->was_idle));
    return true;
}

/* Tells agent/sources/progress how far the GPU has got. */
static void note_stage(const struct round *round, const struct pick *pick,
                       enum stopwatch_state state)
{
    if (state == STOPWATCH_READ && !pick->stopwatch->is_noted) {
        pick->stopwatch->is_noted = true;
        history_mark(pick->history, pick->number, LAUNCH_FINISHED);
        round->kernels->source.context->launches_finished++;
        if (pick->graph)
            SET_RELAXED(pick->site->graph_ns, (float)pick->stopwatch->elapsed_ns);
    } else if (state == STOPWATCH_RUNNING && round->now > pick->monotonic_ns + OVERDUE_NS) {
        history_mark(pick->history, pick->number, stopwatch_stage(pick->stopwatch));
    }
}

/* Returns whether the launch is done with. */
static bool settle(void *context, struct admission *admission)
{
    struct round *round = context;
    const struct pick *pick = &admission->pick;
    const struct stopwatch *stopwatch = pick->stopwatch;

    if (!stopwatch)
        return false;
    if (admission->doubted_ns)
        return settle_doubt(round, admission);

    enum stopwatch_state state = stopwatch_read(pick->stopwatch);
    note_stage(round, pick, state);
    if (state == STOPWATCH_RUNNING) {
        round->running++;
        return false;
    }

    struct reading read = {stopwatch->elapsed_ns, stopwatch->host_ns, stopwatch->was_idle};
    const struct reading *reading = state == STOPWATCH_READ ? &read : NULL;
    if (round->now < pick->monotonic_ns + round->patience_ns &&
        calibration_would_help(pick->site, reading))
        return false;
    if (!reading && !pick->site->is_calibrated) {
        correlation_note_record(admission, false, round->now);
        return true;
    }

    struct judgement judgement =
        calibration_judge(&round->kernels->calibrations, pick->site, reading);
    if (judgement.doubted_ns) {
        doubt(admission, judgement.doubted_ns);
        return !round->may_wait && settle_doubt(round, admission);
    }
    send_judgement(round, admission, judgement);
    if (!pick->graph)
        kernels_note_duration(round->kernels, pick, judgement.ns,
                              reading ? sight_of(reading->was_idle) : STREAM_UNSEEN);
    return true;
}

size_t readings_send(struct kernels *kernels, bool may_wait)
{
    const struct source_context *context = kernels->source.context;
    struct round round = {kernels, now_ns(), .may_wait = may_wait};

    if (may_wait && (context->session || context->visit.is_possible))
        round.patience_ns =
            context->session || context->visit.is_wanted ? AWAIT_VISIT_NS : AWAIT_REQUEST_NS;
    correlation_settle(&kernels->correlation, settle, &round);
    return round.running;
}
