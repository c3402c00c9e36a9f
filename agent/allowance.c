#include "agent/allowance.h"

#include <math.h>

#include "agent/base/options.h"
#include "common/base.h"

#define DAY_SECONDS 86400
#define LEAK_BYTES 629146 /* 0.6 MB, for each context; from an H100 and an H200 with driver 580 */
#define LATER_DAYS_SHARE 0.125
#define FIRST_VISITS 3
#define FULL_CREDIT_NS 250e6
#define TIMELINE_COST 0.3 /* of its length; the most that was measured on PyTorch is 0.27 */
#define USUAL_TIMELINE_NS 1e9

void allowance_init(struct allowance *allowance, uint64_t now)
{
    *allowance = (struct allowance){.born_ns = now,
                                    .credit_ns = FULL_CREDIT_NS,
                                    .credited_ns = now,
                                    .timeline_debt_ns = TIMELINE_COST * USUAL_TIMELINE_NS};
}

static double bytes_for_today(struct allowance *allowance, uint64_t now)
{
    uint64_t day = (now - allowance->born_ns) / NS_PER_S / DAY_SECONDS;

    if (day != allowance->day)
        allowance->leaked_today = 0;
    allowance->day = day;
    return options.visit_leak_mb * (1 << 20) * (day ? LATER_DAYS_SHARE : 1);
}

/*
 * A program changes most while it starts, but must not use up its day then. So from a day's first
 * visit on, its share grows with the logarithm of the time: a third in a minute, and all in a day.
 */
static double paced_bytes(const struct allowance *allowance, uint64_t now, double today)
{
    double seconds =
        allowance->leaked_today ? to_seconds(now - allowance->first_visit_today_ns) : 0;

    return isinf(today) ? today : today * log1p(seconds) / log1p(DAY_SECONDS);
}

static void earn(struct allowance *allowance, uint64_t now)
{
    double credit_ns =
        allowance->credit_ns + (double)(now - allowance->credited_ns + 1) * options.budget / 3;

    allowance->timeline_debt_ns =
        MAX(allowance->timeline_debt_ns - MAX(credit_ns - FULL_CREDIT_NS, 0), 0);
    allowance->credit_ns = MIN(credit_ns, FULL_CREDIT_NS);
    allowance->credited_ns = now;
}

enum refusal allowance_check(struct allowance *allowance, uint64_t now, size_t contexts)
{
    double today = bytes_for_today(allowance, now), leak = (double)MAX(contexts, 1) * LEAK_BYTES;
    double after = (double)allowance->leaked_today + leak;

    earn(allowance, now);
    if (after > today)
        return REFUSED_FOR_TODAY;
    if (after > MAX(paced_bytes(allowance, now, today), FIRST_VISITS * leak) ||
        (allowance->credit_ns <= 0 && !options.visits_regularly))
        return REFUSED_FOR_NOW;
    return NOT_REFUSED;
}

enum refusal allowance_check_timeline(struct allowance *allowance, uint64_t now, size_t contexts)
{
    if (allowance_check(allowance, now, contexts) == REFUSED_FOR_TODAY)
        return REFUSED_FOR_TODAY;
    return allowance->timeline_debt_ns > 0 ? REFUSED_FOR_NOW : NOT_REFUSED;
}

void allowance_charge_timeline(struct allowance *allowance, uint64_t ns)
{
    allowance->timeline_debt_ns += TIMELINE_COST * (double)ns;
}

void allowance_charge_leak(struct allowance *allowance, uint64_t now, size_t contexts)
{
    bytes_for_today(allowance, now);
    if (!allowance->leaked_today)
        allowance->first_visit_today_ns = now;
    allowance->leaked_today += MAX(contexts, 1) * LEAK_BYTES;
    allowance->leaked_bytes += MAX(contexts, 1) * LEAK_BYTES;
}

void allowance_charge_time(struct allowance *allowance, double ns)
{
    allowance->credit_ns = MAX(allowance->credit_ns - ns, -FULL_CREDIT_NS);
}

uint64_t allowance_limit_bytes(struct allowance *allowance, uint64_t now)
{
    double today = bytes_for_today(allowance, now);

    return isinf(today) ? UINT64_MAX
                        : allowance->leaked_bytes - allowance->leaked_today + (uint64_t)today;
}
