/* The rule for looking back, on generated series of steps, and the agent's budget for it. */
#include <math.h>
#include <stdlib.h>

#include "agent/allowance.h"
#include "agent/base/options.h"
#include "collector/serve/slowdown.h"
#include "tests/unit/unit.h"

#define HOUR 3600.0

static const struct slowdown_rule rule = {1.5, 30e9};

/* A job, whose times are in seconds. */
struct job {
    struct slowdown slowdown;
    unsigned short random[3];
    double seconds, jitter; /* the second is the deviation of a step's logarithm */
    uint64_t anchor;
    unsigned alarms;
    double first_alarm;
};

static struct job job_of(unsigned seed, double jitter)
{
    return (struct job){.random = {1, (unsigned short)(seed * 7919), (unsigned short)seed},
                        .jitter = jitter};
}

static double normal(struct job *job)
{
    double radius = sqrt(-2 * log(1 - erand48(job->random)));

    return radius * cos(2 * M_PI * erand48(job->random));
}

static double exponential(struct job *job, double mean)
{
    return -mean * log(1 - erand48(job->random));
}

static void step(struct job *job, double seconds)
{
    seconds *= job->jitter ? exp(job->jitter * normal(job)) : 1;
    job->seconds += seconds;
    slowdown_take_step(&job->slowdown, &rule, (struct gputap_anchor){.name = job->anchor},
                       seconds * 1e9);
    if (job->slowdown.is_due && !job->alarms++)
        job->first_alarm = job->seconds;
    job->slowdown.is_due = false;
}

static void run(struct job *job, double seconds, double step_seconds)
{
    for (double end = job->seconds + seconds; job->seconds < end;)
        step(job, step_seconds);
}

static void steady(struct job *job)
{
    run(job, 600, 0.2);
}

static void long_steps(struct job *job)
{
    run(job, 600, 8);
}

static void warming_up(struct job *job)
{
    run(job, 60, 0.2 + 5 * exp(-job->seconds / 120));
}

static void with_checkpoints(struct job *job)
{
    run(job, 300, 0.2);
    step(job, 120);
    run(job, 20, 0.6); /* the file is written in the background */
}

static void with_fast_evaluation(struct job *job)
{
    run(job, 600, 0.2);
    run(job, 120, 0.07);
}

static void with_another_anchor(struct job *job)
{
    job->anchor = !job->anchor;
    run(job, 300, job->anchor ? 0.2 : 1);
}

static void with_slow_evaluation(struct job *job)
{
    run(job, 900, 0.2);
    run(job, 120, 0.6);
}

/* For ten minutes requests come without a gap, and for ten they are rare. */
static void serving_with_idle_spells(struct job *job)
{
    run(job, 0.05 * (1 + exponential(job, 200)), 0.05);
    if (fmod(job->seconds, 1200) > 600)
        step(job, 0.05 + exponential(job, 30));
}

/* A token takes from 40 to 160 ms, by a load that changes every few minutes. */
static void serving_under_load(struct job *job)
{
    double token_seconds = 0.04 * pow(4, erand48(job->random));

    run(job, exponential(job, 180), token_seconds);
}

/* Runs 10 jobs for 12 hours each, and gives the most alarms that one had. */
static unsigned most_alarms(const char *name, void (*phase)(struct job *), double jitter)
{
    const unsigned jobs = 10;
    unsigned most = 0, all = 0;

    for (unsigned seed = 0; seed < jobs; seed++) {
        struct job job = job_of(seed, jitter);

        while (job.seconds < 12 * HOUR)
            phase(&job);
        most = MAX(most, job.alarms);
        all += job.alarms;
    }
    print_message("%s, jitter %g: %u alarms in %u jobs of 12 h\n", name, jitter, all, jobs);
    return most;
}

#define MOST_ALARMS(phase, jitter) most_alarms(#phase, phase, jitter)

TEST(healthy_jobs_raise_no_alarm)
{
    assert_int_equal(MOST_ALARMS(steady, 0.5), 0);
    assert_int_equal(MOST_ALARMS(long_steps, 0.2), 0);
    assert_int_equal(MOST_ALARMS(warming_up, 0.1), 0);
    assert_int_equal(MOST_ALARMS(with_checkpoints, 0.1), 0);
    assert_int_equal(MOST_ALARMS(with_fast_evaluation, 0.1), 0);
    assert_int_equal(MOST_ALARMS(with_another_anchor, 0.1), 0);
    assert_int_equal(MOST_ALARMS(serving_with_idle_spells, 0.1), 0);
}

TEST(slow_phases_that_recur_do_not_keep_raising_alarms)
{
    assert_int_equal(MOST_ALARMS(with_slow_evaluation, 0.1), 1);
    assert_in_range(MOST_ALARMS(serving_under_load, 0.1), 1, 3);
}

/*
 * Of 100 jobs that slow down for an hour, how many have one alarm within `patience`. None has more.
 */
static unsigned found_within(double patience, double step_seconds, double factor)
{
    unsigned found = 0;
    double latest = 0;

    for (unsigned seed = 0; seed < 100; seed++) {
        struct job job = job_of(seed, 0.1);

        run(&job, 200 + exponential(&job, 600), step_seconds);
        assert_int_equal(job.alarms, 0);

        double began = job.seconds;
        run(&job, HOUR, factor * step_seconds);
        assert_in_range(job.alarms, 0, 1);
        found += job.alarms && job.first_alarm <= began + patience;
        latest = MAX(latest, job.first_alarm - began);
    }
    print_message("steps of %g s, %g times as slow: %u of 100 in time, the last after %.0f s\n",
                  step_seconds, factor, found, latest);
    return found;
}

TEST(a_lasting_slowdown_is_found_soon_and_once)
{
    assert_int_equal(found_within(45, 0.2, 1.6), 100);
    assert_int_equal(found_within(45, 0.2, 3), 100);
    assert_int_equal(found_within(60, 0.2, 20), 100);
    assert_int_equal(found_within(120, 5, 2), 100);
    assert_int_equal(found_within(HOUR, 0.2, 1.3), 0);
}

TEST(frequent_stalls_are_a_slowdown_though_the_median_stays)
{
    struct job job = job_of(0, 0);

    run(&job, 300, 0.1);
    while (job.seconds < 300 + 70) {
        run(&job, 0.65, 0.1);
        step(&job, 2.5);
    }
    assert_int_equal(job.alarms, 1);
    assert_between(job.slowdown.before_ns, 0.099e9, 0.101e9);
    assert_between(job.slowdown.now_ns, 0.35e9, 0.45e9);
}

TEST(a_worse_slowdown_and_one_long_after_are_new)
{
    struct job job = job_of(0, 0.05);

    run(&job, 300, 0.1);
    run(&job, 300, 0.2);
    assert_int_equal(job.alarms, 1);
    assert_true(slowdown_goes_on(&job.slowdown, &rule));
    run(&job, 300, 0.4);
    assert_int_equal(job.alarms, 2);
    run(&job, 1.5 * HOUR, 0.1);
    assert_false(slowdown_goes_on(&job.slowdown, &rule));
    run(&job, 300, 0.4);
    assert_int_equal(job.alarms, 2);
    run(&job, 2.5 * HOUR, 0.1);
    run(&job, 300, 0.2);
    assert_int_equal(job.alarms, 3);
}

TEST(an_anchor_that_comes_back_has_its_history)
{
    struct job job = job_of(0, 0.05);

    run(&job, 300, 0.1);
    job.anchor = 1;
    run(&job, 300, 0.5);
    assert_int_equal(job.alarms, 0);
    job.anchor = 0;
    run(&job, 45, 0.2);
    assert_int_equal(job.alarms, 1);
}

TEST(a_rank_follows_another_only_if_it_has_slowed_too)
{
    struct job job = job_of(0, 0.05);

    slowdown_follow(&job.slowdown, &rule);
    run(&job, 300, 0.1);
    slowdown_follow(&job.slowdown, &rule);
    assert_false(job.slowdown.is_due);
    run(&job, 20, 0.16);
    slowdown_follow(&job.slowdown, &rule);
    assert_true(job.slowdown.is_due && !job.alarms);
    job.slowdown.is_due = false;
    run(&job, 300, 0.16);
    assert_int_equal(job.alarms, 0);
}

/* Asks for a timeline of 2 s whenever none is running. Returns how many were granted. */
static unsigned timelines_in(double seconds, double budget, double leak_mb)
{
    struct allowance allowance;
    unsigned granted = 0;

    options.budget = budget;
    options.visit_leak_mb = leak_mb;
    allowance_init(&allowance, 0);
    for (uint64_t now = 0; to_seconds(now) < seconds; now += 2 * NS_PER_S) {
        if (allowance_check_timeline(&allowance, now, 1) != NOT_REFUSED)
            continue;
        granted++;
        allowance_charge_timeline(&allowance, 2 * NS_PER_S);
        allowance_charge_leak(&allowance, now, 1);
        assert_true(allowance.leaked_bytes <= allowance_limit_bytes(&allowance, now));
    }
    return granted;
}

TEST(timelines_keep_within_the_budgets)
{
    const double cost_seconds = 0.3 * 2, a_third_of_the_budget = 0.01 / 3 * 10 * HOUR;

    assert_int_equal(timelines_in(85, 0.01, INFINITY), 0);
    assert_int_equal(timelines_in(95, 0.01, INFINITY), 1);
    assert_between(cost_seconds * timelines_in(10 * HOUR, 0.01, INFINITY),
                   0.95 * a_third_of_the_budget, a_third_of_the_budget);
    assert_int_equal(timelines_in(10 * HOUR, INFINITY, 32), 53);
    assert_int_equal(timelines_in(10 * HOUR, 0.01, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(healthy_jobs_raise_no_alarm),
        cmocka_unit_test(slow_phases_that_recur_do_not_keep_raising_alarms),
        cmocka_unit_test(a_lasting_slowdown_is_found_soon_and_once),
        cmocka_unit_test(frequent_stalls_are_a_slowdown_though_the_median_stays),
        cmocka_unit_test(a_worse_slowdown_and_one_long_after_are_new),
        cmocka_unit_test(an_anchor_that_comes_back_has_its_history),
        cmocka_unit_test(a_rank_follows_another_only_if_it_has_slowed_too),
        cmocka_unit_test(timelines_keep_within_the_budgets),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
