/* gputap report and gputap advise */
#include <sys/stat.h>

#include "collector/commands/commands.h"
#include "collector/profile/reader.h"
#include "collector/serve/store.h"
#include "collector/util/fail.h"
#include "collector/util/files.h"
#include "collector/views/advice_text.h"
#include "collector/views/text_parts.h"

#define SECONDS_AROUND 30 /* the moment that --ago names */

/* In the order of --format's choices. */
static view *const views[] = {view_text,  view_json,   view_html,
                              view_pprof, view_folded, view_perfetto};

static bool are_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Folded stacks and traces have no place for notes, and pprof's viewers tuck them away. */
static void repeat_caveats(const struct report *report)
{
    put_notes(stderr, report);
    put_losses(stderr, report->estimate.profile);
}

static int write_report(const struct arguments *arguments, const struct report *report,
                        const char *title, view *chosen)
{
    FILE *out = stdout;

    if (chosen == view_perfetto && !report->estimate.profile->timeline.calls.count &&
        !report->estimate.profile->timeline.operations.count)
        return fail(-EINVAL, "%s has no timeline to show; `gputap record --timeline` captures one",
                    title);

    if (arguments->output && strcmp(arguments->output, "-") != 0) {
        act_as_invoking_user();
        out = fopen(arguments->output, "we");
        act_as_self();
    }
    if (!out)
        return fail(-errno, "cannot write %s: %s", arguments->output, strerror(errno));

    struct view_options options = {title,
                                   arguments->full_names,
                                   (size_t)arguments->rows.value,
                                   terminal_columns(out),
                                   arguments->details,
                                   arguments->idle};
    int error = chosen(out, report, &options);
    if (out != stdout && (ferror(out) | fclose(out)))
        error = fail(-EIO, "cannot write %s: %s", arguments->output, strerror(errno));
    if (!error && (chosen == view_folded || chosen == view_pprof || chosen == view_perfetto))
        repeat_caveats(report);
    return error;
}

static int report_file(const struct arguments *arguments, const char *path, view *chosen)
{
    struct filter any_kernel = arguments->filter;
    struct profile profile = {.filter = &arguments->filter}, all_kernels = {.filter = &any_kernel};
    struct report report;

    if (arguments->output && are_same_file(path, arguments->output))
        return fail(EXIT_USAGE, "-o %s would overwrite the recording", arguments->output);
    any_kernel.kernel = (struct pattern){0};
    profile_init(&profile);
    profile_init(&all_kernels);
    if (arguments->filter.kernel.is_set)
        profile.all_kernels = &all_kernels;

    int error = profile_load(&profile, path);
    if (!error) {
        report_compute(&report, &profile);
        error = write_report(arguments, &report, path, chosen);
        report_free(&report);
    }
    profile_free(&profile);
    profile_free(&all_kernels);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int report_operand(const struct arguments *arguments, view *chosen)
{
    const char *path = arguments->operand_count ? arguments->operands[0] : DEFAULT_RECORDING;
    struct arguments narrowed = *arguments;
    struct filter *filter = &narrowed.filter;
    struct stat status;
    double moment;

    if (stat(path, &status) || !S_ISDIR(status.st_mode))
        return arguments->ago.is_set
                   ? fail(EXIT_USAGE, "--ago needs the directory of `gputap serve --store`")
                   : report_file(arguments, path, chosen);

    char *found = store_find(path, arguments->ago.is_set ? arguments->ago.value : -1, &moment);
    if (!found)
        return EXIT_FAILURE;
    if (arguments->ago.is_set && !filter->from.is_set && !filter->to.is_set) {
        filter->from = (struct optional){true, MAX(moment - SECONDS_AROUND, 0)};
        filter->to = (struct optional){true, moment + SECONDS_AROUND};
    }

    int code = report_file(&narrowed, found, chosen);
    free(found);
    return code;
}

int run_report(const struct arguments *arguments)
{
    if (arguments->idle && views[arguments->format] != view_folded)
        return fail(EXIT_USAGE,
                    "--idle needs --format folded; text, JSON and HTML have idle time already");
    return report_operand(arguments, views[arguments->format]);
}

int run_advise(const struct arguments *arguments)
{
    return report_operand(arguments, arguments->format ? views[arguments->format] : view_advice);
}
