/* gputap record */
#include <sys/stat.h>
#include <unistd.h>

#include "collector/commands/commands.h"
#include "collector/profile/reader.h"
#include "collector/recorder/recorder.h"
#include "collector/recording/file.h"
#include "collector/util/fail.h"
#include "collector/views/text_parts.h"
#include "collector/views/views.h"

#define PROGRESS_NS (500 * NS_PER_MS)
#define RUNNING_TIMELINE_SECONDS 2
#define COMMAND_TIMELINE_NS (10 * NS_PER_S) /* from its first call */

enum {
    SUMMARY_ROWS = 10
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

static int record(struct session *session, struct recorder *recorder, bool with_progress)
{
    while (session_poll(session) && !recorder_poll(recorder)) {
        struct recorder_progress progress = recorder_progress(recorder);

        if (progress.first_call_ns && !session->options.seconds &&
            progress.polled_ns > progress.first_call_ns + COMMAND_TIMELINE_NS)
            session_stop(session);
        if (session->stopping_since_ns)
            session->is_settled = recorder_wind_down(recorder);
        if (with_progress)
            show_progress(&progress);
    }
    session_detach(session);
    if (with_progress)
        fputs("\033[K", stderr);
    vec_each (missed, &session->descendants.missed)
        recorder_add_missed(recorder, (uint32_t)missed->pid, missed->name);
    if (session->options.command && session->ended)
        recorder_add_exit(recorder, session->exit_code, session->exit_signal);

    bool is_whole = session->options.command && session->ended && !session->stopping_since_ns &&
                    !session->deadline_ns;
    return recorder_finish(recorder, is_whole ? RECORDING_WHOLE_COMMAND : 0);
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

int run_record(const struct arguments *arguments)
{
    const char *path = arguments->output ?: DEFAULT_RECORDING;
    struct recording_file file;
    struct session session;
    struct session_options options = arguments->session;
    char parameters[64];

    options.wants_ledgers = true;
    if (arguments->pc_rate) {
        snprintf(parameters, sizeof parameters, PARAMETER_PC_RATE "=%.15g", arguments->pc_rate);
        options.parameters = parameters;
        options.pc_sampling = true;
    }
    if (!arguments->session.command && !arguments->session.pid)
        return fail(EXIT_USAGE, "give -p PID or -- COMMAND; see `gputap record --help`");
    if (strcmp(path, "-") == 0)
        return fail(EXIT_USAGE, "-o needs a file: standard output belongs to the command");
    if ((options.timeline || options.pc_sampling) && options.provider == PROVIDER_PARCAGPU)
        return fail(EXIT_USAGE, "--timeline and --pc need provider gputap");
    if (options.timeline && options.pc_sampling)
        return fail(EXIT_USAGE, "CUPTI cannot do --timeline and --pc at once; record them in turn");
    if (options.timeline && options.pid && !options.seconds)
        options.seconds = RUNNING_TIMELINE_SECONDS;

    int error = session_open(&session, &options) ?: recording_create(&file, path);
    if (error)
        return session_close(&session, error);

    struct recorder *recorder = recorder_new(
        (struct recorder_options){recording_append, &file, .wants_stacks = true,
                                  .wants_timeline = options.timeline, .ledgers = &session.ledgers});
    error = session_start(&session,
                          (struct listener){recorder_take_event, recorder_take_losses, recorder});
    if (error) {
        recorder_finish(recorder, 0);
        recording_abandon(&file);
        return session_close(&session, error);
    }
    error = record(&session, recorder, !arguments->quiet && isatty(STDERR_FILENO));
    error = recording_close(&file) ?: error;
    if (!arguments->quiet && !error)
        summarize(path);
    return session_close(&session, error);
}
