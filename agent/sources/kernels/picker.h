/*
 * Decides which launches of one kind, on one thread, are timed.
 *
 * A token bucket alone would admit the first launch after each refill, which in a loop is always
 * the same kernel. So launches are picked at random, at a probability that follows the launch
 * rate and spends 90% of the tokens. The bucket is the ceiling.
 *
 * That rate is the last seconds', which misleads when a program changes. So up to half of the picks
 * go to favoured launches: the first of a site, and the first few after a pause.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct picker {
    double limit;  /* the bucket's refill, per second */
    double tokens; /* its level */
    double pace;   /* picks per second to aim for */
    uint64_t updated_ns;
    uint64_t clocked_ns; /* these three are for the caller, to spare it the clock */
    unsigned unclocked, beat;

    /* Sums over the recent past, which fade together. */
    double launches, need, seconds;
    double favours;          /* picks that favoured launches have had beyond their share */
    double earlier_launches; /* `launches` at the last update */
    double quota;            /* picks to spread over those launches */

    double least_odds; /* of the next launch, if it is favoured; or 0 */
    double burst_odds; /* those of `burst_left` further launches */
    unsigned burst_left;

    /* Probabilities add up in `progress`; passing `mark`, at random in each unit, is a pick. */
    double progress, mark;
    uint64_t random;
};

void picker_init(struct picker *picker, uint64_t seed);

/* Gives a new thread a full bucket. What the picker knows of the launch rate stays. */
void picker_set_limit(struct picker *picker, double per_second);

/* Lets time pass. `allowance` is how many picks a second the overhead budget can pay for. */
void picker_advance(struct picker *picker, uint64_t now, double allowance);

/*
 * Gives the next launch at least these odds, if there are picks to spare for that. An urgent one
 * may also have those that a flood of others would leave no room for.
 */
void picker_favour(struct picker *picker, double odds, bool is_urgent);

/* The rest of picker_pick. */
double picker_favoured_odds(struct picker *picker, double odds);
double picker_take(struct picker *picker, double odds);

/*
 * Returns 0 to refuse the launch, or else takes a token and returns its weight, 1/probability.
 * Half of the picks are spread evenly and half in proportion to `need`, which is above 0; give
 * every launch the same need for an even sample.
 */
static inline double picker_pick(struct picker *picker, double need)
{
    bool first = picker->launches == 0;
    double launches = picker->launches += 1, needs = picker->need += need, odds = 1;

    if (picker->tokens < 1)
        return 0;
    if (!first && picker->quota < launches)
        odds = picker->quota * 0.5 * (needs + need * launches) / (launches * needs);
    if (picker->least_odds > 0)
        odds = picker_favoured_odds(picker, odds);
    if (odds < 1 && (picker->progress += odds) <= picker->mark)
        return 0;
    return picker_take(picker, odds);
}

/* A site's need once one more of its launches has been timed. `need` is 0 before the first. */
static inline float picker_next_need(float need, double ns)
{
    return need ? need + ((float)ns + 1 - need) / 4 : (float)ns + 1;
}

/* Returns the token of a pick that launched nothing. */
void picker_refund(struct picker *picker);
