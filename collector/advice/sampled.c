#include "collector/advice/sampled.h"

#include <math.h>

#define SHORT_KERNEL_NS 20e3
#define QUICK_LAUNCH_NS 100e3
#define LEAST_IDLE_SHARE 0.3 /* for launch-bound */

static void judge_group(struct finding *finding, const struct profile *profile,
                        const struct utilization *use, const struct idle_group *group,
                        const char *when)
{
    if (!is_well_sampled(group))
        return;

    char *where = blame_lines(finding, profile, group, strcmp(finding->id, "host-bound") == 0);
    finding->gain_ns = MIN(group->ns, use->idle_ns);
    finding->evidence =
        format_text("From %.0f host samples: the GPU was idle for %.0f%% of the time %s. %s",
                    group->samples, percent_of(finding->gain_ns, use->observed_ns), when, where);
    finding->figures[0] = (struct figure){"samples", group->samples};
    finding->figures[1] = (struct figure){"idle_ns", finding->gain_ns};
    free(where);
}

/* Short kernels, launched without a pause, on an idle GPU. Returns whether that is so. */
static bool judge_launches(struct finding *finding, const struct profile *profile,
                           const struct utilization *use, const struct idle_group *launching,
                           double idle_ns)
{
    double launches = use->eager_launches, eager_ns = use->eager_ns;

    /* The time in which the host was launching, or the GPU was busy. */
    double active_ns = use->observed_ns - use->idle_ns + idle_ns;
    if (!use->commonest || eager_ns > launches * SHORT_KERNEL_NS ||
        active_ns > launches * QUICK_LAUNCH_NS || idle_ns <= LEAST_IDLE_SHARE * active_ns)
        return false;

    char *where = is_well_sampled(launching) && launching->paths.at[0].stack
                      ? blame_lines(finding, profile, launching, true)
                      : NULL;
    finding->evidence = format_text(
        "From samples: a kernel was launched every %s and ran for %s, and the GPU waited for "
        "launches for %.0f%% of the time.%s%s",
        as_time(active_ns / launches).text, as_time(eager_ns / launches).text,
        percent_of(idle_ns, use->observed_ns), where ? " " : "", where ?: "");
    finding->figures[0] = (struct figure){"kernels", round(launches)};
    finding->figures[1] = (struct figure){"idle_ns", idle_ns};
    finding->figures[2] = (struct figure){"kernel_ns", eager_ns};
    finding->culprit.stack = use->commonest->stack ?: finding->culprit.stack;
    finding->gain_ns = idle_ns;
    free(where);
    return true;
}

/*
 * A thread that waits for the GPU gives up its lead over it, which would have hidden the host's
 * next slow stretches too. Those count as the wait's, if it costs a good part of that by itself.
 */
static double lost_lead_ns(const struct utilization *use, double at_wait_ns, double other_ns)
{
    double waited_ns = 0;

    vec_each (path, &use->waiting_paths)
        waited_ns += path->gpu_ns;
    return MAX(MIN(MIN(waited_ns, 3 * at_wait_ns), other_ns), 0);
}

/* A collective on the host empties the GPU's queue, so the next launches are bound to be late. */
static bool is_catching_up(const struct utilization *use, const struct idle_group *launching)
{
    return launching->ns < use->peers_ns / 2;
}

void judge_samples(struct finding found[static SAMPLED_FINDINGS], const struct estimate *estimate,
                   const struct utilization *use)
{
    const struct profile *profile = estimate->profile;
    struct finding *input = &found[0], *wait = &found[1], *launch = &found[2], *host = &found[3];
    struct idle_causes causes;

    *input = input_pipeline_finding();
    *wait = over_synchronization_finding();
    *launch = launch_bound_finding(profile, use->process);
    *host = host_bound_finding();
    if (!use->is_idle_known)
        return;
    idle_sort(&causes, profile, use);
    judge_group(input, profile, use, &causes.of[IDLE_FOR_INPUT], "while the host fetched a batch");
    judge_group(wait, profile, use, &causes.of[IDLE_AT_WAIT],
                "at lines where the host waits for it");

    struct idle_group *rest = &causes.of[IDLE_ELSEWHERE], *launching = &causes.of[IDLE_LAUNCHING];
    double left_ns = use->idle_ns - use->peers_ns - input->gain_ns - wait->gain_ns;
    if (!judge_launches(launch, profile, use, launching,
                        left_ns - (is_well_sampled(rest) ? rest->ns : 0)) &&
        !is_catching_up(use, launching))
        idle_group_add(rest, &launching->paths);
    judge_group(host, profile, use, rest, "while the host was in the program's own code");
    wait->gain_ns += lost_lead_ns(
        use, wait->gain_ns,
        MIN(left_ns, use->sampled_idle_ns - use->peers_ns - input->gain_ns - wait->gain_ns));
    for (int i = 0; i < SAMPLED_FINDINGS; i++)
        found[i].device = use->device;
    idle_free(&causes);
}
