#include "collector/views/diff_text.h"

#include <math.h>

#include "collector/util/escape.h"
#include "collector/views/text_parts.h"

static struct label as_launches(const struct kernel_row *row)
{
    return as_count(row ? row_launches(row) : 0);
}

const char *change_word(const struct change *change)
{
    if (!change->is_significant)
        return "unchanged";
    if (!change->before != !change->after)
        return change->after ? "new" : "gone";
    return change->to.value > change->from.value ? "slower" : "faster";
}

static void put_change(FILE *out, const struct change *change, bool full_names)
{
    char percent[32] = "";

    if (change->before && change->after)
        snprintf(percent, sizeof percent, "%+.1f%%", MIN(change_percent(change), 1e9));
    fprintf(out, "%-6s %8s %9s %9s %11s %11s  ", change_word(change), percent,
            as_time(change->from.value).text, as_time(change->to.value).text,
            as_launches(change->before).text, as_launches(change->after).text);
    put_kernel_name(out, change->name, full_names, 0);
}

void put_side_total(FILE *out, const struct report *report)
{
    const struct estimate *estimate = &report->estimate;

    fprintf(out, "GPU time %s in %s. ", as_total(estimate).text,
            as_time((double)estimate->profile->duration_ns).text);
    put_losses(out, estimate->profile);
}

void put_step_verdict(FILE *out, const struct diff *diff)
{
    struct change step = compare_steps(diff->sides);
    double percent = change_percent(&step), times = step.from.value / step.to.value;

    fprintf(out, "By step, from %s to %s, it is ", as_time(step.from.value).text,
            as_time(step.to.value).text);
    if (!step.is_significant)
        fprintf(out, "unchanged (%+.1f%% is within the intervals).\n", percent);
    else if (percent > 0)
        fprintf(out, "%.1f%% slower.\n", percent);
    else
        fprintf(out, "%.2f× as fast.\n", times);
}

void put_verdict(FILE *out, const struct diff *diff)
{
    const struct comparison *comparison = &diff->comparison;
    const struct change *overall = &comparison->overall;
    double percent = change_percent(overall);

    if (comparison->measure == BY_STEP) {
        fputs("Each kernel's time below is its GPU time in one step.\n", out);
        return;
    }
    if (!comparison_has_verdict(comparison)) {
        fprintf(
            out,
            "No verdict on the whole: kernels that only one recording has make up %.0f%% of its "
            "launches or time.\nRecord the same amount of work in both, and compare --by total.\n",
            100 * comparison->unshared);
        return;
    }
    fprintf(out, "By %s, the whole is ",
            comparison->measure == BY_TOTAL ? "total GPU time" : "mean time of a launch");
    if (overall->is_significant)
        fprintf(out, "%.1f%% %s.\n", fabs(percent), percent > 0 ? "slower" : "faster");
    else
        fprintf(out, "unchanged (%+.1f%% is within the intervals).\n", percent);
}

void put_kernel_counts(FILE *out, const struct diff *diff)
{
    const struct comparison *comparison = &diff->comparison;

    fprintf(out, "Kernels: %zu changed, %zu unchanged, %zu not timed in both.\n",
            comparison->changes.count, comparison->unchanged.count,
            comparison->not_comparable.count);
}

void put_diff_text(FILE *out, const struct diff *diff, bool full_names)
{
    const struct comparison *comparison = &diff->comparison;

    for (int side = 0; side < 2; side++) {
        put_text(out, diff->titles[side]);
        fputs(": ", out);
        put_side_total(out, &diff->reports[side]);
        put_notes(out, &diff->reports[side]);
    }
    if (diff_has_steps(diff)) {
        fputc('\n', out);
        put_step_verdict(out, diff);
    }
    if (comparison->measure != BY_STEP)
        fputc('\n', out);
    put_verdict(out, diff);
    if (comparison->changes.count)
        fprintf(out, "\n%-6s %8s %9s %9s %11s %11s  %s\n", "", "Change", "Before", "After",
                "Launches", "after", "Kernel");
    vec_each (change, &comparison->changes)
        put_change(out, change, full_names);
    fputc('\n', out);
    put_kernel_counts(out, diff);
}
