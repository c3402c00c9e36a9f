#include "collector/commands/moment.h"

#include "collector/recorder/migration.h"

#define STEADY_SECONDS 2.0

enum {
    MOST_KEPT_BYTES = 256 << 20
};

static int discard(void *context, const uint8_t *chunk, size_t size)
{
    (void)context;
    (void)chunk;
    (void)size;
    return 0;
}

void moment_init(struct moment *moment, struct moment_options options)
{
    *moment = (struct moment){.options = options};
    if (options.delay_seconds || options.steps || options.follows_profiler || options.awaits_loop)
        moment->scout = recorder_new((struct recorder_options){.sink = discard});
}

void moment_free(struct moment *moment)
{
    if (moment->scout)
        recorder_finish(moment->scout, 0);
    moment->scout = NULL;
    vec_free(&moment->kept);
}

static bool is_delay_over(const struct moment *moment)
{
    return !moment->options.delay_seconds ||
           (moment->first_launch_ns &&
            to_seconds(now_ns() - moment->first_launch_ns) >= moment->options.delay_seconds);
}

static void follow_profiler(struct moment *moment, const struct event *calls)
{
    struct gputap_call call;

    for (size_t i = 0; i < calls->count && is_delay_over(moment); i++) {
        event_element(calls, i, &call, sizeof call);
        if (call.kind == GPUTAP_CALL_PROFILER_START && !moment->profiled_pid) {
            moment->profiled_pid = calls->pid;
            moment->from_unix_ns = call.start_ns;
        } else if (call.kind == GPUTAP_CALL_PROFILER_STOP && calls->pid == moment->profiled_pid) {
            moment->to_unix_ns = moment->to_unix_ns ?: call.end_ns;
        }
    }
}

void moment_take_event(struct moment *moment, const struct event *event)
{
    if (event->kind == EVENT_CALLS && moment->options.follows_profiler)
        follow_profiler(moment, event);
    if (!moment->scout)
        return;
    recorder_take_event(moment->scout, event);
    if ((event->kind == EVENT_STACK || event->kind == EVENT_STREAMS ||
         event->kind == EVENT_CENSUS) &&
        moment->kept.count < MOST_KEPT_BYTES) {
        bytes_put(&moment->kept, event, sizeof *event);
        bytes_put(&moment->kept, event->tail, event->tail_size);
    }
}

void moment_poll(struct moment *moment)
{
    if (!moment->scout)
        return;
    recorder_poll(moment->scout);
    if (!moment->first_launch_ns && recorder_progress(moment->scout).launches)
        moment->first_launch_ns = now_ns();
}

/* Whether any process's loop has run for this long, without a long pause. */
static bool has_loop(const struct moment *moment, double seconds)
{
    for (uint32_t id = 0; id < recorder_progress(moment->scout).processes; id++) {
        struct recorded_process process = recorder_process(moment->scout, id);

        if (process.run.steps && !process.is_closed &&
            to_seconds(process.run.to_ns - process.run.steady_from_ns) >= seconds)
            return true;
    }
    return false;
}

/* A profiler's start cannot wait for the end of a tick, and its window has its launches counted
 * anew. */
bool moment_has_come(const struct moment *moment)
{
    if (!moment->scout || moment->options.follows_profiler)
        return moment->scout && moment->profiled_pid;
    return is_delay_over(moment) && migration_can_begin(moment->scout) &&
           (!moment->options.steps || has_loop(moment, 0)) &&
           (!moment->options.awaits_loop || has_loop(moment, STEADY_SECONDS));
}

void moment_hand_over(struct moment *moment, struct recorder *recorder)
{
    struct event event;

    migration_begin(moment->scout, recorder);
    for (size_t at = 0; at < moment->kept.count; at += sizeof event + event.tail_size) {
        memcpy(&event, moment->kept.at + at, sizeof event);
        event.tail = moment->kept.at + at + sizeof event;
        if (recorder_knows(recorder, event.pid, event.instance))
            recorder_take_event(recorder, &event);
    }
    moment_free(moment);
}

/* The first process to have them all decides. */
static struct step_run whole_run(const struct moment *moment, const struct recorder *recorder)
{
    for (uint32_t id = 0; moment->options.steps && id < recorder_progress(recorder).processes; id++)
        if (recorder_process(recorder, id).run.steps >= moment->options.steps)
            return recorder_process(recorder, id).run;
    return (struct step_run){0};
}

bool moment_is_over(const struct moment *moment, const struct recorder *recorder)
{
    return moment->to_unix_ns || whole_run(moment, recorder).steps;
}

void moment_write_window(const struct moment *moment, struct recorder *recorder)
{
    struct step_run run = whole_run(moment, recorder);
    uint64_t started_ns = recorder_progress(recorder).started_unix_ns;

    if (moment->from_unix_ns)
        recorder_add_window(recorder, moment->from_unix_ns,
                            moment->to_unix_ns ?: clock_ns(CLOCK_REALTIME));
    else if (run.steps)
        recorder_add_window(recorder, started_ns + run.from_ns, started_ns + run.to_ns);
}

const char *moment_describe(const struct moment *moment)
{
    return !is_delay_over(moment)             ? "the delay was over"
           : moment->options.follows_profiler ? "cudaProfilerStart was called"
                                              : "a loop was found";
}
