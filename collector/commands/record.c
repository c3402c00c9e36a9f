/* gputap record */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/commands/commands.h"
#include "collector/commands/record_loop.h"
#include "collector/inject/inject.h"
#include "collector/profile/load.h"
#include "collector/util/fail.h"
#include "collector/views/text_parts.h"
#include "collector/views/views.h"

#define TIMELINE_SECONDS 2
#define COUNTERS_SECONDS 5 /* the sampler takes some of them to start */

enum {
    SUMMARY_ROWS = 10,
    PARAMETER_BYTES = 96,
    LONGEST_RANGE_NAME = 127,
};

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
    if (arguments->injects && !options->pid)
        return "--inject needs -p PID; a command gets the library without it";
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
    double usual_seconds = arguments->counters ? COUNTERS_SECONDS : TIMELINE_SECONDS;

    moment.awaits_loop = options->timeline && options->command && !has_own_end && !is_put_off;
    recording->seconds = options->timeline && !has_own_end ? usual_seconds : options->seconds;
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
    struct recording recording = {.wants_counters = arguments->counters};
    struct session *session = &recording.session;
    struct session_options options = arguments->session;
    char parameters[PARAMETER_BYTES];

    options.wants_ledgers = true;
    options.pc_sampling |= arguments->pc_rate > 0;
    options.timeline |= arguments->follows_profiler || arguments->counters;
    options.parameters = parameters_of(arguments, parameters);
    options.prepare = arguments->injects ? inject_family : NULL;

    const char *why = why_unfit(arguments, &options);
    if (why)
        return fail(EXIT_USAGE, "%s", why);
    plan(&recording, arguments, &options);

    int error = session_open(session, &options) ?: recording_create(&recording.file, path);
    if (!error)
        error = record_loop(&recording, !arguments->quiet && isatty(STDERR_FILENO));
    moment_free(&recording.moment);
    if (arguments->step && !recording.has_steps && (!error || error == -ECANCELED))
        say("warning: no NVTX range named \"%s\" began twice, so there are no steps. The name must "
            "match "
            "exactly, and a running process needs NVTX_INJECTION64_PATH.",
            arguments->step);
    if (!arguments->quiet && !error)
        summarize(path);
    return session_close(session, error);
}
