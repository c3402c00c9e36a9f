#include "agent/sources/kernels/picker.h"

#include <math.h>

#include "common/base.h"
#include "common/hash.h"

#define TOKENS_SPENT 0.9
#define MEMORY_SECONDS 2.0    /* long enough that a step's first and last kernel get like odds */
#define YOUNGEST_SECONDS 0.25 /* a thread that has just started is taken to be this old */
#define IDLE_SECONDS 4.0      /* after a longer silence, a thread starts afresh */
#define SMALLEST_BUCKET 4.0   /* in a smaller one, random picks at a low rate would waste tokens */
#define UPDATE_NS (10 * NS_PER_MS)
#define PAUSE_SECONDS 0.02
#define SHORT_BURST 16.0  /* launches */
#define FAVOURED_PART 0.5 /* of the pace, at most */
#define URGENT_PART 0.75
#define URGENT_RESERVE 0.25

/*
 * In the last third of the bucket the odds fall with its level. So a surge thins the sample out
 * at known odds, and does not hit an empty bucket, whose refusals no weight could correct.
 */
static double reserve_of(const struct picker *picker)
{
    return picker->tokens < 1 ? 0 : MIN(1, 3 * picker->tokens / picker->limit);
}

static void set_quota(struct picker *picker)
{
    double favoured = MIN(picker->favours / MEMORY_SECONDS, FAVOURED_PART * picker->pace);

    picker->quota =
        reserve_of(picker) * (picker->pace - favoured) * MAX(picker->seconds, YOUNGEST_SECONDS);
}

void picker_init(struct picker *picker, uint64_t seed)
{
    *picker = (struct picker){.random = seed};
    picker->mark = random_unit(&picker->random);
}

void picker_set_limit(struct picker *picker, double per_second)
{
    picker->limit = per_second;
    picker->tokens = MAX(per_second, 1);
}

/* After a short burst, another like it is expected, and its launches share what the pause saved. */
static void favour_after_pause(struct picker *picker, double seconds, double burst)
{
    unsigned sharers = burst > 1 && burst <= SHORT_BURST ? (unsigned)burst : 1;

    picker->least_odds = picker->burst_odds =
        reserve_of(picker) * FAVOURED_PART * picker->pace * seconds / sharers;
    picker->burst_left = seconds > 0 ? sharers - 1 : 0;
}

void picker_advance(struct picker *picker, uint64_t now, double allowance)
{
    if (picker->updated_ns && now - picker->updated_ns < UPDATE_NS)
        return;

    double elapsed = picker->updated_ns ? to_seconds(now - picker->updated_ns) : 0;
    double fade = elapsed > IDLE_SECONDS ? 0 : exp(-elapsed / MEMORY_SECONDS);

    /* A shortcut keeps the clock from the picker too, but not the launches. */
    double burst = round(picker->launches - picker->earlier_launches);
    bool has_paused =
        elapsed > PAUSE_SECONDS && burst * picker->seconds < picker->earlier_launches * elapsed / 2;

    picker->updated_ns = now;
    picker->tokens =
        MIN(picker->tokens + elapsed * picker->limit, MAX(picker->limit, SMALLEST_BUCKET));
    picker->earlier_launches = picker->launches *= fade;
    picker->need *= fade;
    picker->favours *= fade;
    picker->seconds = fade ? picker->seconds * fade + MEMORY_SECONDS * (1 - fade) : 0;
    picker->pace = MIN(TOKENS_SPENT * picker->limit, allowance);
    favour_after_pause(picker, has_paused ? elapsed : 0, burst);
    set_quota(picker);
}

void picker_favour(struct picker *picker, double odds, bool is_urgent)
{
    double part = is_urgent ? URGENT_PART : FAVOURED_PART;

    if (reserve_of(picker) >= (is_urgent ? URGENT_RESERVE : 1) &&
        picker->favours < part * picker->pace * MEMORY_SECONDS)
        picker->least_odds = MAX(picker->least_odds, odds);
}

double picker_favoured_odds(struct picker *picker, double odds)
{
    double least = MIN(picker->least_odds, 1);

    picker->least_odds = picker->burst_left ? picker->burst_odds : 0;
    picker->burst_left -= picker->burst_left > 0;
    picker->favours += MAX(least - odds, 0);
    return MAX(odds, least);
}

double picker_take(struct picker *picker, double odds)
{
    if (odds < 1) {
        picker->progress -= 1;
        picker->mark = random_unit(&picker->random);
    }
    picker->tokens -= 1;
    set_quota(picker);
    return 1 / MIN(odds, 1);
}

void picker_refund(struct picker *picker)
{
    picker->tokens += 1;
    set_quota(picker);
}
