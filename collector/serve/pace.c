#include "collector/serve/pace.h"

#include <math.h>

#define MEMORY_SECONDS 10.0

/* Several GPUs count as their mean. */
static double busy_ns_of(const struct series *series)
{
    double ns = 0, gpus = 0;

    vec_each (gpu, &series->gpus) {
        ns += gpu->total.gpu_ns;
        gpus += gpu->total.gpu_ns > 0;
    }
    return ns / MAX(gpus, 1);
}

void pace_update(struct pace *pace, const struct series *series, uint64_t now)
{
    struct recent_pace totals = {(double)now, busy_ns_of(series), pace->steps, pace->steps_ns};
    struct recent_pace *recent = &pace->recent;
    double kept = exp(-to_seconds(now - pace->updated_ns) / MEMORY_SECONDS);

    if (pace->before.busy_ns > 0)
        *recent = (struct recent_pace){
            kept * recent->ns + totals.ns - pace->before.ns,
            kept * recent->busy_ns + MAX(totals.busy_ns - pace->before.busy_ns, 0),
            kept * recent->steps + totals.steps - pace->before.steps,
            kept * recent->steps_ns + totals.steps_ns - pace->before.steps_ns};
    pace->before = totals;
    pace->updated_ns = now;
}

/* Long after a loop has ended, its last steps say nothing about the present. */
double pace_step_seconds(const struct pace *pace)
{
    const double least_share = 0.01;
    const struct recent_pace *recent = &pace->recent;

    return recent->steps_ns > least_share * recent->ns ? recent->steps_ns / recent->steps / 1e9
                                                       : NAN;
}

double pace_idle_share(const struct pace *pace)
{
    return pace->recent.ns > 0 ? MAX(1 - pace->recent.busy_ns / pace->recent.ns, 0) : NAN;
}
