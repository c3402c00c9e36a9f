#include "collector/profile/compare.h"

#include <math.h>

#define WORTH_FAILING_FOR 0.01
#define MOST_UNSHARED 0.1

struct pair {
    const struct kernel_row *rows[2];
};

static bool are_apart(struct interval a, struct interval b)
{
    return fabs(a.value - b.value) > a.margin + b.margin + 1e-9 * a.value;
}

static struct interval measured(const struct kernel_row *row, const struct side *side,
                                enum measure measure)
{
    if (!row)
        return (struct interval){0};
    if (measure == BY_STEP) { /* a recording may end anywhere in a step */
        double ns = row->gpu_ns.value / side->steps;

        return (struct interval){ns, (row->gpu_ns.margin + ns) / side->steps};
    }
    return measure == BY_TOTAL ? row->gpu_ns : row->mean_ns;
}

static void accumulate(struct interval *sum, struct interval part, double times)
{
    sum->value += part.value * times;
    /* Not hypot, whose latest version would keep gputap off glibc 2.34. */
    sum->margin = sqrt(pow(sum->margin, 2) + pow(part.margin * times, 2));
}

static void compare_pair(struct comparison *comparison, const struct side sides[static 2],
                         const char *name, const struct pair *pair)
{
    const struct kernel_row *before = pair->rows[0], *after = pair->rows[1];
    bool by_mean = comparison->measure == BY_MEAN;
    struct change change = {name,
                            before,
                            after,
                            measured(before, &sides[0], comparison->measure),
                            measured(after, &sides[1], comparison->measure),
                            0,
                            false};

    if ((before && !before->is_timed) || (after && !after->is_timed) ||
        (by_mean && !(before && after))) {
        vec_push(&comparison->not_comparable, change);
        return;
    }

    double times = by_mean ? row_launches(before) : 1;
    if (by_mean) {
        accumulate(&comparison->overall.from, change.from, times);
        accumulate(&comparison->overall.to, change.to, times);
    }
    change.impact_ns = (change.to.value - change.from.value) * times;
    change.is_significant = are_apart(change.from, change.to);
    if (change.is_significant)
        vec_push(&comparison->changes, change);
    else
        vec_push(&comparison->unchanged, change);
}

static int compare_changes(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    return ORDER(fabs(b->impact_ns), fabs(a->impact_ns)) ?: strcmp(a->name, b->name);
}

static double unshared_by(const struct table *pairs, int side)
{
    double launches[2] = {0}, ns[2] = {0}; /* by whether the other side lacks the kernel */

    table_each (id, pairs) {
        const struct pair *pair = table_value(pairs, id);
        const struct kernel_row *row = pair->rows[side];

        launches[!pair->rows[!side]] += row ? row_launches(row) : 0;
        ns[!pair->rows[!side]] += row ? row->gpu_ns.value : 0;
    }
    return MAX(launches[true] / MAX(launches[false] + launches[true], 1),
               ns[true] / MAX(ns[false] + ns[true], 1));
}

bool comparison_has_verdict(const struct comparison *comparison)
{
    return comparison->measure != BY_MEAN || comparison->unshared <= MOST_UNSHARED;
}

struct change compare_steps(const struct side sides[static 2])
{
    return (struct change){.name = "step",
                           .from = sides[0].step_ns,
                           .to = sides[1].step_ns,
                           .is_significant = are_apart(sides[0].step_ns, sides[1].step_ns)};
}

void compare(struct comparison *comparison, const struct side sides[static 2], enum measure measure)
{
    struct table pairs = {.value_size = sizeof(struct pair)};
    struct change *overall = &comparison->overall;

    *comparison = (struct comparison){.measure = measure, .overall.name = "all kernels"};
    for (int side = 0; side < 2; side++)
        vec_each (row, &sides[side].estimate->kernels)
            ((struct pair *)table_get(&pairs, row->name, strlen(row->name)))->rows[side] = row;
    table_each (id, &pairs) {
        const struct pair *pair = table_value(&pairs, id);
        compare_pair(comparison, sides, (pair->rows[0] ?: pair->rows[1])->name, pair);
    }
    comparison->unshared = MAX(unshared_by(&pairs, 0), unshared_by(&pairs, 1));
    table_free(&pairs);

    if (measure == BY_TOTAL) {
        overall->from = sides[0].estimate->gpu_ns;
        overall->to = sides[1].estimate->gpu_ns;
    } else if (measure == BY_STEP) {
        *overall = compare_steps(sides);
    }
    overall->impact_ns = overall->to.value - overall->from.value;
    overall->is_significant = are_apart(overall->from, overall->to);
    vec_sort(&comparison->changes, compare_changes);
    vec_sort(&comparison->unchanged, compare_changes);
}

void comparison_free(struct comparison *comparison)
{
    vec_free(&comparison->changes);
    vec_free(&comparison->unchanged);
    vec_free(&comparison->not_comparable);
}

double change_percent(const struct change *change)
{
    if (change->from.value > 0)
        return 100 * (change->to.value / change->from.value - 1);
    return change->to.value > 0 ? INFINITY : 0;
}

bool comparison_exceeds(const struct comparison *comparison, double percent)
{
    if (comparison->overall.is_significant && change_percent(&comparison->overall) > percent)
        return true;
    vec_each (change, &comparison->changes) {
        /* A kernel that is new may only have taken another's place; the whole tells. */
        if (change->before && change_percent(change) > percent &&
            (comparison->measure == BY_STEP ? change->to.value
                                            : change->before->gpu_ns.value + change->impact_ns) >=
                WORTH_FAILING_FOR * comparison->overall.from.value)
            return true;
    }
    return false;
}
