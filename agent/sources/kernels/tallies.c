#include "agent/sources/kernels/tallies.h"

#include <stdlib.h>

#include "common/base.h"

/* Part of a graph launch would pass for a quick one, so the latest waits for the next. */
static struct traced_sum whole_launches(const struct calibration *own, bool is_visit_over)
{
    if (own->lacks_record)
        return own->tallied;
    if (own->site->key.graph_id && !is_visit_over)
        return own->whole;
    return own->all;
}

/* CUPTI's times are on the wall clock, so a step of it would pass for a kernel's time. */
static bool has_clock_stepped(const struct calibrations *all)
{
    return llabs((int64_t)(clock_ns(CLOCK_REALTIME) - now_ns()) - all->wall_offset_ns) >
           (int64_t)CLOCK_SLACK_NS;
}

void tallies_send(struct kernels *kernels, bool is_visit_over)
{
    struct gputap_message *head = &kernels->tallies.head;

    if (!kernels->calibrations.traced || has_clock_stepped(&kernels->calibrations))
        return;
    for (struct calibration *own = kernels->calibrations.traced; own; own = own->next_traced) {
        struct traced_sum whole = whole_launches(own, is_visit_over);

        if (whole.launches == own->tallied.launches)
            continue;
        kernels->tallies.at[head->count++] =
            (struct gputap_tally){own->site->key, whole.launches - own->tallied.launches,
                                  (__u64)(whole.ns - own->tallied.ns)};
        own->tallied = whole;
        if (head->count == COUNT_OF(kernels->tallies.at))
            message_flush(head);
    }
    message_flush(head);
}
