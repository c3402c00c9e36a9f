#include "collector/commands/record_loop.h"

#include <stdio.h>
#include <sys/auxv.h>

#include "collector/hardware/monitor.h"
#include "collector/util/fail.h"
#include "collector/util/files.h"
#include "collector/util/units.h"

#define PROGRESS_NS (500 * NS_PER_MS)
#define COMMAND_TIMELINE_NS (10 * NS_PER_S) /* from its first call */
#define LOOP_PATIENCE_NS (600 * NS_PER_S)

/* The cursor goes back to the start of the line, so that the command's own output covers it. */
static void show_progress(const struct recorder_progress *progress)
{
    static uint64_t shown_ns;

    if (progress->polled_ns < shown_ns + PROGRESS_NS || !progress->processes)
        return;
    shown_ns = progress->polled_ns;
    fprintf(stderr, "\033[Kgputap: %.0f s, %s launches seen, %s kernels timed\r",
            to_seconds(progress->polled_ns - progress->started_ns),
            as_count((double)progress->launches).text, as_count((double)progress->kernels).text);
    fflush(stderr);
}

static void begin(struct recording *recording)
{
    const struct session_options *options = &recording->session.options;

    if (recording->has_begun)
        recording->error = recording_rewind(&recording->file);
    recording->has_begun = true;
    recording->recorder = recorder_new((struct recorder_options){
        recording_append, &recording->file, .wants_stacks = true,
        .wants_timeline = options->timeline, .ledgers = &recording->session.ledgers,
        .most_steps = recording->moment.options.steps, .labeller = &recording->session.labeller,
        .wants_hardware = true});
}

static void begin_if_due(struct recording *recording)
{
    if (recording->recorder || recording->session.stopping_since_ns ||
        !moment_has_come(&recording->moment))
        return;
    begin(recording);
    recording->is_from_start = false;
    moment_hand_over(&recording->moment, recording->recorder);
}

static void take_event(void *context, const struct event *event)
{
    struct recording *recording = context;

    moment_take_event(&recording->moment, event);
    if (recording->wants_counters)
        counters_take_event(&recording->counters, event);
    if (event->kind == EVENT_CALLS)
        begin_if_due(recording);
    if (recording->recorder)
        recorder_take_event(recording->recorder, event);
    else if (event->kind == EVENT_STATUS) /* the next recorder then need not wait for labels */
        labeller_meet(&recording->session.labeller, event->pid, event->instance);
}

static void take_losses(void *context, uint32_t pid, const struct gputap_losses *losses)
{
    struct recording *recording = context;

    if (recording->recorder)
        recorder_take_losses(recording->recorder, pid, losses);
}

static void take_samples(void *context, const struct gpu_key *gpu, const struct pm_batch *batch)
{
    struct recording *recording = context;

    if (recording->recorder)
        recorder_add_counter_samples(recording->recorder, gpu, batch->samples, batch->count);
}

/*
 * Whether the profiled processes are a command that has been given all of the collector's rights.
 */
static bool is_command_trusted(const struct session *session)
{
    return session->options.command && !getauxval(AT_SECURE) &&
           !invoking_user(&(uid_t){0}, &(gid_t){0});
}

static int finish(struct recording *recording)
{
    const struct session *session = &recording->session;
    struct recorder *recorder = recording->recorder;
    bool is_whole = recording->is_from_start && session->ended && !session->stopping_since_ns &&
                    !session->deadline_ns && !recording->winding_down_ns;

    recording->recorder = NULL;
    recorder_await_labels(recorder);
    for (uint32_t id = 0; id < recorder_progress(recorder).processes; id++)
        recording->has_steps |= recorder_process(recorder, id).steps > 0;
    vec_each (missed, &session->descendants.missed)
        recorder_add_missed(recorder, (uint32_t)missed->pid, missed->name);
    if (session->options.command && session->ended)
        recorder_add_exit(recorder, session->exit_code, session->exit_signal);
    recorder_add_counted(recorder, &recording->counters);
    moment_write_window(&recording->moment, recorder);
    return recorder_finish(recorder, (is_whole ? RECORDING_WHOLE_COMMAND : 0) |
                                         (recording->is_from_start ? RECORDING_FROM_START : 0));
}

/* If the first seconds of a command have no steady loop, they are kept only until one comes. */
static void tend_first_timeline(struct recording *recording,
                                const struct recorder_progress *progress)
{
    if (!progress->first_call_ns ||
        progress->polled_ns <= progress->first_call_ns + COMMAND_TIMELINE_NS)
        return;
    if (!recording->winding_down_ns && moment_has_come(&recording->moment)) {
        session_stop(&recording->session);
        return;
    }
    recording->winding_down_ns = recording->winding_down_ns ?: progress->polled_ns;
    if (recorder_wind_down(recording->recorder) ||
        progress->polled_ns > recording->winding_down_ns + LAST_KERNELS_NS)
        recording->error = finish(recording);
}

static void tend(struct recording *recording, bool with_progress)
{
    struct session *session = &recording->session;
    struct recorder_progress progress = recorder_progress(recording->recorder);

    if (with_progress)
        show_progress(&progress);
    if (session->stopping_since_ns)
        session->is_settled = recorder_wind_down(recording->recorder);
    else if (recording->moment.scout)
        tend_first_timeline(recording, &progress);
    else if (moment_is_over(&recording->moment, recording->recorder) ||
             (recording->seconds &&
              to_seconds(progress.polled_ns - progress.started_ns) >= recording->seconds))
        session_stop(session);
}

static void await_moment(struct recording *recording)
{
    struct session *session = &recording->session;

    if (recording->winding_down_ns && now_ns() > recording->winding_down_ns + LOOP_PATIENCE_NS)
        session_stop(session);
    session->is_settled = session->stopping_since_ns;
    begin_if_due(recording);
}

static int follow(struct recording *recording, bool with_progress)
{
    struct session *session = &recording->session;

    while (!recording->error && session_poll(session)) {
        moment_poll(&recording->moment);
        counters_poll(&recording->counters);
        if (!recording->recorder)
            await_moment(recording);
        else if (recorder_poll(recording->recorder))
            break;
        else
            tend(recording, with_progress);
    }
    session_detach(session);
    counters_stop(&recording->counters);
    monitor_stop(); /* the command may run on for long */
    if (with_progress)
        fputs("\033[K", stderr);
    if (recording->recorder)
        return finish(recording) ?: recording->error;
    if (!recording->has_begun)
        return fail(-ECANCELED, "nothing was recorded: %s before %s",
                    session->ended ? "the program ended" : "the recording was stopped",
                    moment_describe(&recording->moment));
    return recording->error;
}

int record_loop(struct recording *recording, bool with_progress)
{
    recording->counters =
        (struct counters){.take = take_samples,
                          .context = recording,
                          .trusts_processes = is_command_trusted(&recording->session)};
    if (recording->begins_at_once)
        begin(recording);

    int error =
        session_start(&recording->session, (struct listener){take_event, take_losses, recording});
    bool has_started = !error;

    if (has_started)
        error = follow(recording, with_progress);
    else if (recording->recorder)
        recorder_finish(recording->recorder, 0);
    counters_free(&recording->counters);
    if (has_started && recording->has_begun)
        return recording_close(&recording->file) ?: error;
    recording_abandon(&recording->file);
    return error;
}
