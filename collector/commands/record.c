/* gputap record */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/commands/commands.h"
#include "collector/commands/moment.h"
#include "collector/profile/reader.h"
#include "collector/recorder/recorder.h"
#include "collector/recording/file.h"
#include "collector/util/fail.h"
#include "collector/views/text_parts.h"
#include "collector/views/views.h"

#define PROGRESS_NS (500 * NS_PER_MS)
#define TIMELINE_SECONDS 2
#define COMMAND_TIMELINE_NS (10 * NS_PER_S) /* from its first call */
#define WIND_DOWN_NS (1500 * NS_PER_MS)
#define LOOP_PATIENCE_NS (600 * NS_PER_S)

enum {
    SUMMARY_ROWS = 10,
    PARAMETER_BYTES = 96,
    LONGEST_RANGE_NAME = 127,
};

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

/* A command's first timeline is kept until a better one begins, so for a while there may be none.
 */
struct recording {
    struct session session;
    struct recording_file file;
    struct moment moment;
    struct recorder *recorder; /* or NULL */
    bool begins_at_once, has_begun, is_from_start;
    uint64_t winding_down_ns; /* since when the first timeline is ending, or 0 */
    double seconds;           /* to record from the moment on, or 0 */
    int error;
};

static void begin(struct recording *recording)
{
    const struct session_options *options = &recording->session.options;

    if (recording->has_begun)
        recording->error = recording_rewind(&recording->file);
    recording->has_begun = true;
    recording->recorder = recorder_new((struct recorder_options){
        recording_append, &recording->file, .wants_stacks = true,
        .wants_timeline = options->timeline, .ledgers = &recording->session.ledgers,
        .most_steps = recording->moment.options.steps});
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
    if (event->kind == EVENT_CALLS)
        begin_if_due(recording);
    if (recording->recorder)
        recorder_take_event(recording->recorder, event);
}

static void take_losses(void *context, uint32_t pid, const struct gputap_losses *losses)
{
    struct recording *recording = context;

    if (recording->recorder)
        recorder_take_losses(recording->recorder, pid, losses);
}

static int finish(struct recording *recording)
{
    const struct session *session = &recording->session;
    struct recorder *recorder = recording->recorder;
    bool is_whole = recording->is_from_start && session->ended && !session->stopping_since_ns &&
                    !session->deadline_ns && !recording->winding_down_ns;

    recording->recorder = NULL;
    vec_each (missed, &session->descendants.missed)
        recorder_add_missed(recorder, (uint32_t)missed->pid, missed->name);
    if (session->options.command && session->ended)
        recorder_add_exit(recorder, session->exit_code, session->exit_signal);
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
        progress->polled_ns > recording->winding_down_ns + WIND_DOWN_NS)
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

static int record(struct recording *recording, bool with_progress)
{
    struct session *session = &recording->session;

    while (!recording->error && session_poll(session)) {
        moment_poll(&recording->moment);
        if (!recording->recorder)
            await_moment(recording);
        else if (recorder_poll(recording->recorder))
            break;
        else
            tend(recording, with_progress);
    }
    session_detach(session);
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

/* On standard error, since standard output is the command's. */
static void summarize(const char *path)
{
    struct profile profile = {.filter = &(struct filter){0}};
    struct view_options options = {
        .title = path, .rows = SUMMARY_ROWS, .columns = terminal_columns(stderr)};
    struct report report;
    struct stat status;

    profile_init(&profile);
    if (!stat(path, &status) && S_ISREG(status.st_mode) && !profile_load(&profile, path)) {
        report_compute(&report, &profile);
        fputc('\n', stderr);
        view_text(stderr, &report, &options);
        if (report.estimate.kernels.count)
            say("for the flame graph: gputap report %s --format html -o profile.html", path);
        report_free(&report);
    }
    profile_free(&profile);
    fflush(stderr);
}

/* NULL if the options go together. */
static const char *why_unfit(const struct arguments *arguments,
                             const struct session_options *options)
{
    if (!options->command && !options->pid)
        return "give -p PID or -- COMMAND; see `gputap record --help`";
    if (arguments->output && strcmp(arguments->output, "-") == 0)
        return "-o needs a file: standard output belongs to the command";
    if ((options->timeline || options->pc_sampling) && options->provider == PROVIDER_PARCAGPU)
        return "--timeline and --pc need provider gputap";
    if ((arguments->delay.is_set || arguments->steps.is_set || arguments->step) &&
        options->provider == PROVIDER_PARCAGPU)
        return "--delay, --steps and --step need provider gputap";
    if (options->timeline && options->pc_sampling)
        return "CUPTI cannot do --timeline and --pc at once; record them in turn";
    if (arguments->steps.is_set && !arguments->steps.value)
        return "--steps must be above 0";
    if (arguments->steps.is_set && arguments->follows_profiler)
        return "give --steps or --follow-profiler, not both";
    if (arguments->step && (!*arguments->step || strlen(arguments->step) > LONGEST_RANGE_NAME))
        return "--step needs the name of an NVTX range, of at most 127 bytes";
    return NULL;
}

static const char *parameters_of(const struct arguments *arguments,
                                 char text[static PARAMETER_BYTES])
{
    int length = 0;

    if (arguments->pc_rate)
        length = snprintf(text, PARAMETER_BYTES, PARAMETER_PC_RATE "=%.15g", arguments->pc_rate);
    if (arguments->step)
        length += snprintf(text + length, PARAMETER_BYTES - (size_t)length,
                           "%s" PARAMETER_STEP "=%" PRIx64, length ? " " : "",
                           range_key_of(arguments->step));
    return length ? text : NULL;
}

/* Decides when the recording begins and ends. A running process stays dormant during a delay. */
static void plan(struct recording *recording, const struct arguments *arguments,
                 struct session_options *options)
{
    struct moment_options moment = {options->command ? arguments->delay.value : 0,
                                    (uint64_t)arguments->steps.value, arguments->follows_profiler,
                                    false};
    bool has_own_end = moment.steps || moment.follows_profiler || options->seconds;
    bool is_put_off = moment.delay_seconds || moment.steps || moment.follows_profiler;

    moment.awaits_loop = options->timeline && options->command && !has_own_end && !is_put_off;
    recording->seconds = options->timeline && !has_own_end ? TIMELINE_SECONDS : options->seconds;
    options->seconds = is_put_off || moment.awaits_loop ? 0 : recording->seconds;
    recording->seconds -= options->seconds;
    recording->is_from_start = options->command && !is_put_off;
    recording->begins_at_once = !is_put_off;
    moment_init(&recording->moment, moment);
    if (options->pid)
        sleep_ns((uint64_t)(MIN(arguments->delay.value, 1e9) * 1e9));
}

int run_record(const struct arguments *arguments)
{
    const char *path = arguments->output ?: DEFAULT_RECORDING;
    struct recording recording = {0};
    struct session *session = &recording.session;
    struct session_options options = arguments->session;
    char parameters[PARAMETER_BYTES];

    options.wants_ledgers = true;
    options.pc_sampling |= arguments->pc_rate > 0;
    options.timeline |= arguments->follows_profiler;
    options.parameters = parameters_of(arguments, parameters);

    const char *why = why_unfit(arguments, &options);
    if (why)
        return fail(EXIT_USAGE, "%s", why);
    plan(&recording, arguments, &options);

    int error = session_open(session, &options) ?: recording_create(&recording.file, path);
    if (error) {
        moment_free(&recording.moment);
        return session_close(session, error);
    }
    if (recording.begins_at_once)
        begin(&recording);
    error = session_start(session, (struct listener){take_event, take_losses, &recording});

    bool has_started = !error;
    if (has_started)
        error = record(&recording, !arguments->quiet && isatty(STDERR_FILENO));
    else if (recording.recorder)
        recorder_finish(recording.recorder, 0);
    moment_free(&recording.moment);
    if (has_started && recording.has_begun)
        error = recording_close(&recording.file) ?: error;
    else
        recording_abandon(&recording.file);
    if (!arguments->quiet && !error)
        summarize(path);
    return session_close(session, error);
}
