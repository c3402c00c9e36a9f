/* gputap diff */
#include <libgen.h>
#include <math.h>

#include "collector/commands/commands.h"
#include "collector/commands/inputs.h"
#include "collector/profile/compare.h"
#include "collector/util/escape.h"
#include "collector/util/fail.h"
#include "collector/views/text_parts.h"

enum {
    EXIT_SLOWER = 1,
    EXIT_TROUBLE = 2
};

static struct label as_launches(const struct kernel_row *row)
{
    return as_count(row ? row_launches(row) : 0);
}

static void put_change(const struct change *change, bool full_names)
{
    const char *verdict = !change->before         ? "new"
                          : !change->after        ? "gone"
                          : change->impact_ns > 0 ? "slower"
                                                  : "faster";
    char percent[32] = "";

    if (change->before && change->after)
        snprintf(percent, sizeof percent, "%+.1f%%", MIN(change_percent(change), 1e9));
    printf("%-6s %8s %9s %9s %11s %11s  ", verdict, percent, as_time(change->from.value).text,
           as_time(change->to.value).text, as_launches(change->before).text,
           as_launches(change->after).text);
    put_kernel_name(stdout, change->name, full_names, 0);
}

static void put_side(const char *path, const struct report *report)
{
    const struct estimate *estimate = &report->estimate;

    put_text(stdout, path);
    printf(": GPU time %s in %s. ", as_total(estimate).text,
           as_time((double)estimate->profile->duration_ns).text);
    put_losses(stdout, estimate->profile);
    put_notes(stdout, report);
}

static void put_step_verdict(struct change step)
{
    double percent = change_percent(&step), times = step.from.value / step.to.value;

    printf("\nBy step, from %s to %s, it is ", as_time(step.from.value).text,
           as_time(step.to.value).text);
    if (!step.is_significant)
        printf("unchanged (%+.1f%% is within the intervals).\n", percent);
    else if (percent > 0)
        printf("%.1f%% slower.\n", percent);
    else
        printf("%.2f× as fast.\n", times);
}

static void put_verdict(const struct comparison *comparison)
{
    const struct change *overall = &comparison->overall;
    double percent = change_percent(overall);

    if (comparison->measure == BY_STEP) {
        puts("Each kernel's time below is its GPU time in one step.");
        return;
    }
    if (!comparison_has_verdict(comparison)) {
        printf(
            "\nNo verdict on the whole: kernels that only one recording has make up %.0f%% of its "
            "launches or time.\nRecord the same amount of work in both, and compare --by total.\n",
            100 * comparison->unshared);
        return;
    }
    printf("\nBy %s, the whole is ",
           comparison->measure == BY_TOTAL ? "total GPU time" : "mean time of a launch");
    if (overall->is_significant)
        printf("%.1f%% %s.\n", fabs(percent), percent > 0 ? "slower" : "faster");
    else
        printf("unchanged (%+.1f%% is within the intervals).\n", percent);
}

static void put_comparison(const struct comparison *comparison, bool full_names)
{
    put_verdict(comparison);
    if (comparison->changes.count)
        printf("\n%-6s %8s %9s %9s %11s %11s  %s\n", "", "Change", "Before", "After", "Launches",
               "after", "Kernel");
    vec_each (change, &comparison->changes)
        put_change(change, full_names);
    printf("\nKernels: %zu changed, %zu unchanged, %zu not timed in both.\n",
           comparison->changes.count, comparison->unchanged, comparison->not_comparable);
}

/* Why one side cannot be trusted to decide --fail-above, or NULL. */
static const char *why_unfit(const struct estimate *side, const struct estimate *other,
                             enum measure measure)
{
    const struct profile *profile = side->profile;

    if (profile->exit.signal)
        return "its command was ended by a signal";
    if (profile->exit.code && profile->exit.code != other->profile->exit.code)
        return "its command failed";
    if (measure != BY_TOTAL)
        return NULL;
    if (!profile->ended)
        return "it is cut short";
    return side->is_at_least ? "part of its GPU time was never measured" : NULL;
}

/* A check that passed because nothing was measured would be worse than none. */
static int gate(const struct arguments *arguments, const struct inputs inputs[2],
                const struct report sides[2], const struct comparison *comparison)
{
    if (!(comparison->overall.from.value > 0 && comparison->overall.to.value > 0))
        return fail(EXIT_TROUBLE, "--fail-above needs timed kernels to compare in both recordings");
    for (int side = 0; side < 2; side++) {
        const char *why =
            why_unfit(&sides[side].estimate, &sides[!side].estimate, comparison->measure);

        if (why)
            return fail(EXIT_TROUBLE, "--fail-above cannot judge by %s: %s", inputs[side].title,
                        why);
    }
    if (!comparison_has_verdict(comparison))
        return fail(EXIT_TROUBLE, "--fail-above cannot judge different sets of kernels by mean");
    if (comparison_exceeds(comparison, arguments->fail_above.value))
        return fail(EXIT_SLOWER, "slower by more than %g%%", arguments->fail_above.value);
    return EXIT_SUCCESS;
}

static struct side side_of(const struct report *report)
{
    const struct utilization *use = report->uses.at;

    if (!report->uses.count || !use->steps)
        return (struct side){.estimate = &report->estimate};
    return (struct side){
        &report->estimate, {mean_step_ns(use), step_margin(use->steps)}, use->step_count};
}

static int judge(const struct arguments *arguments, const struct inputs inputs[2],
                 const struct report sides[2])
{
    const struct side both[] = {side_of(&sides[0]), side_of(&sides[1])};
    bool have_steps = both[0].steps > 0 && both[1].steps > 0;
    bool are_whole = both[0].estimate->profile->flags & both[1].estimate->profile->flags &
                     RECORDING_WHOLE_COMMAND;
    enum measure measure = arguments->measure.is_set ? (enum measure)arguments->measure.value
                           : are_whole               ? BY_TOTAL
                                                     : BY_MEAN;
    struct comparison comparison;

    if (measure == BY_STEP && !have_steps)
        return fail(EXIT_TROUBLE, "--by step: no loop was found in %s",
                    inputs[both[0].steps > 0].title);
    for (int side = 0; side < 2; side++)
        put_side(inputs[side].title, &sides[side]);
    if (have_steps)
        put_step_verdict(compare_steps(both));
    compare(&comparison, both, measure);
    if (have_steps && !arguments->measure.is_set && !comparison_has_verdict(&comparison)) {
        vec_free(&comparison.changes);
        compare(&comparison, both, BY_STEP);
    }
    put_comparison(&comparison, arguments->full_names);
    fflush(stdout);

    int code =
        arguments->fail_above.is_set ? gate(arguments, inputs, sides, &comparison) : EXIT_SUCCESS;
    vec_free(&comparison.changes);
    return code;
}

static bool are_in_one_directory(const char *a, const char *b)
{
    char *first = format_text("%s", a), *second = format_text("%s", b);
    bool is_so = strcmp(dirname(first), dirname(second)) == 0;

    free(first);
    free(second);
    return is_so;
}

/* Where the operands of AFTER begin, and how many BEFORE has; or 0 if that is not plain. */
static size_t divide(char *const *operands, size_t count, size_t *before)
{
    size_t changes = 0;

    *before = 1;
    if (count == 2)
        return 1;
    for (size_t i = 1; i < count; i++) {
        if (strcmp(operands[i], "vs") == 0) {
            *before = i;
            return i + 1 < count ? i + 1 : 0;
        }
        if (!are_in_one_directory(operands[i - 1], operands[i])) {
            *before = i;
            changes++;
        }
    }
    return changes == 1 ? *before : 0;
}

static int compare_inputs(const struct arguments *arguments, const struct inputs inputs[2])
{
    struct profile profiles[2] = {{.filter = &arguments->filter}, {.filter = &arguments->filter}};
    int code = EXIT_TROUBLE;

    profile_init(&profiles[0]);
    profile_init(&profiles[1]);
    if (!profile_load_files(&profiles[0], &inputs[0].files) &&
        !profile_load_files(&profiles[1], &inputs[1].files)) {
        struct report reports[2];

        report_compute(&reports[0], &profiles[0]);
        report_compute(&reports[1], &profiles[1]);
        code = judge(arguments, inputs, reports);
        report_free(&reports[0]);
        report_free(&reports[1]);
    }
    profile_free(&profiles[0]);
    profile_free(&profiles[1]);
    return code;
}

int run_diff(const struct arguments *arguments)
{
    struct inputs inputs[2] = {0};
    size_t before, after = divide(arguments->operands, arguments->operand_count, &before);

    if (!after)
        return fail(EXIT_TROUBLE,
                    "it is not plain which of these files are BEFORE and which AFTER; "
                    "put the word vs between the two");

    int error = inputs_find(&inputs[0], arguments->operands, before)
                    ?: inputs_find(&inputs[1], arguments->operands + after,
                                   arguments->operand_count - after);
    int code = error ? EXIT_TROUBLE : compare_inputs(arguments, inputs);
    inputs_free(&inputs[0]);
    inputs_free(&inputs[1]);
    return code;
}
