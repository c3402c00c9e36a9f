/* gputap report and gputap advise */
#include <sys/stat.h>

#include "collector/commands/commands.h"
#include "collector/commands/inputs.h"
#include "collector/commands/output.h"
#include "collector/serve/store.h"
#include "collector/util/fail.h"
#include "collector/views/advice_text.h"
#include "collector/views/text_parts.h"

#define SECONDS_AROUND 30 /* the moment that --ago names */

/* In the order of --format's choices. */
static view *const views[] = {view_text,  view_json,   view_html,
                              view_pprof, view_folded, view_perfetto};

/* Folded stacks and traces have no place for notes, and pprof's viewers tuck them away. */
static void repeat_caveats(const struct report *report)
{
    put_notes(stderr, report);
    put_losses(stderr, report->estimate.profile);
}

static int write_report(const struct arguments *arguments, const struct report *report,
                        const char *title, view *chosen)
{
    if (chosen == view_perfetto && !report->estimate.profile->timeline.calls.count &&
        !report->estimate.profile->timeline.operations.count)
        return fail(-EINVAL, "%s has no timeline to show; `gputap record --timeline` captures one",
                    title);

    FILE *out = output_open(arguments->output);
    if (!out)
        return -EIO;

    struct view_options options = {title,
                                   arguments->full_names,
                                   (size_t)arguments->rows.value,
                                   terminal_columns(out),
                                   arguments->details,
                                   arguments->idle};
    int error = chosen(out, report, &options);
    error = output_close(out, arguments->output) ?: error;
    if (!error && (chosen == view_folded || chosen == view_pprof || chosen == view_perfetto))
        repeat_caveats(report);
    return error;
}

static int report_inputs(const struct arguments *arguments, const struct inputs *inputs,
                         view *chosen)
{
    struct filter any_kernel = arguments->filter;
    struct profile profile = {.filter = &arguments->filter, .split = arguments->split};
    struct profile all_kernels = {.filter = &any_kernel};
    struct report report;

    if (arguments->output && inputs_include(inputs, arguments->output))
        return fail(EXIT_USAGE, "-o %s would overwrite the recording", arguments->output);
    any_kernel.kernel = (struct pattern){0};
    profile_init(&profile);
    profile_init(&all_kernels);
    if (arguments->filter.kernel.is_set)
        profile.all_kernels = &all_kernels;

    int error = profile_load_files(&profile, &inputs->files);
    if (!error) {
        report_compute(&report, &profile);
        error = write_report(arguments, &report, inputs->title, chosen);
        report_free(&report);
    }
    profile_free(&profile);
    profile_free(&all_kernels);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int report_paths(const struct arguments *arguments, char *const *paths, size_t count,
                        view *chosen)
{
    struct inputs inputs;
    int code = inputs_find(&inputs, paths, count) ? EXIT_FAILURE
                                                  : report_inputs(arguments, &inputs, chosen);

    inputs_free(&inputs);
    return code;
}

static int report_store(const struct arguments *arguments, const char *directory, view *chosen)
{
    struct arguments narrowed = *arguments;
    struct filter *filter = &narrowed.filter;
    double moment;
    char *found = store_find(directory, arguments->ago.is_set ? arguments->ago.value : -1, &moment);

    if (!found)
        return EXIT_FAILURE;
    if (arguments->ago.is_set && !filter->from.is_set && !filter->to.is_set) {
        filter->from = (struct optional){true, MAX(moment - SECONDS_AROUND, 0)};
        filter->to = (struct optional){true, moment + SECONDS_AROUND};
    }

    int code = report_paths(&narrowed, &found, 1, chosen);
    free(found);
    return code;
}

static int report_operands(const struct arguments *arguments, view *chosen)
{
    char *const *paths =
        arguments->operand_count ? arguments->operands : (char *[]){DEFAULT_RECORDING};
    size_t count = MAX(arguments->operand_count, 1);
    struct stat status;
    bool is_directory = count == 1 && !stat(paths[0], &status) && S_ISDIR(status.st_mode);

    if (arguments->ago.is_set && !is_directory)
        return fail(EXIT_USAGE, "--ago needs the directory of `gputap serve --store`");
    if (is_directory && (arguments->ago.is_set || store_is_at(paths[0])))
        return report_store(arguments, paths[0], chosen);
    return report_paths(arguments, paths, count, chosen);
}

int run_report(const struct arguments *arguments)
{
    if (arguments->idle && views[arguments->format] != view_folded)
        return fail(EXIT_USAGE,
                    "--idle needs --format folded; text, JSON and HTML have idle time already");
    return report_operands(arguments, views[arguments->format]);
}

int run_advise(const struct arguments *arguments)
{
    return report_operands(arguments, arguments->format ? views[arguments->format] : view_advice);
}
