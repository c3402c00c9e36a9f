/* The estimator where visits have given the exact time of some launches. */
#include <math.h>

#include "collector/profile/estimate.h"
#include "collector/profile/reader.h"
#include "collector/recorder/accounting.h"
#include "common/hash.h"
#include "tests/unit/script.h"
#include "tests/unit/unit.h"

#define assert_near(value, expected) assert_between(value, (expected)*0.9999, (expected)*1.0001)

struct run {
    struct filter filter;
    struct profile profile;
    struct script script;
    struct estimate estimate;
    uint32_t picks, last_flags, shared_error;
    uint64_t launches;
};

static void begin(struct run *run)
{
    *run = (struct run){.profile.filter = &run->filter};
    profile_init(&run->profile);
    script_start(&run->script, profile_feed, &run->profile);
}

/* Every site is of one kernel. */
static uint32_t site_of(struct run *run, uint32_t site)
{
    return script_site(&run->script, site, 0, 0);
}

static void count(struct run *run, uint32_t site, uint64_t launches, uint64_t traced,
                  double traced_ns)
{
    struct writer entries = {0};

    vec_push(&run->script.process.counts, (struct site_count){site_of(run, site), launches});
    run->launches += launches;
    writer_number(&entries, site_of(run, site));
    writer_number(&entries, traced);
    writer_number(&entries, (uint64_t)traced_ns);
    writer_bytes(&run->script.writer, entries.record.at, entries.record.count);
    writer_finish_record(&run->script.writer, RECORD_TALLIES);
    writer_free(&entries);
}

static void sample(struct run *run, uint32_t site, enum gputap_timing timing, double weight,
                   double ns)
{
    struct joined_kernel kernel = script_kernel(&run->script, 0, (uint64_t)ns);

    kernel.timing = timing;
    kernel.shared_error = run->shared_error;
    script_launch(&run->script, ++run->picks, site_of(run, site), weight, false);
    join_kernel(&run->script.join, &run->script.process, run->picks, kernel, 0);
}

/* Sends the counts so far, so that later samples come after those launches. */
static void tick(struct run *run)
{
    script_tick(&run->script, run->launches, 0);
}

/* Returns the total, and ends the run. */
static struct interval total(struct run *run)
{
    tick(run);
    run->script.process.flags |= run->last_flags;
    accounting_write_process(&run->script.dictionary, &run->script.process);
    script_finish(&run->script);
    assert_true(run->profile.ended && !run->profile.damaged);
    estimate_compute(&run->estimate, &run->profile);

    struct interval ns = run->estimate.gpu_ns;
    assert_near(run->estimate.launches, (double)run->launches);
    estimate_free(&run->estimate);
    profile_free(&run->profile);
    return ns;
}

static void trace_whole(struct run *run)
{
    sample(run, 0, GPUTAP_TRACED, 50, 1000);
    sample(run, 0, GPUTAP_TRACED, 50, 3000);
    count(run, 0, 100, 100, 777000);
}

TEST(run_that_was_traced_whole_is_exact_in_sites_without_samples_too)
{
    struct run run;

    begin(&run);
    trace_whole(&run);
    count(&run, 1, 3, 3, 9e6);

    struct interval ns = total(&run);
    assert_near(ns.value, 9777000);
    assert_between(ns.margin, 0, 1);
    assert_false(run.estimate.is_rough);
}

TEST(stretch_of_a_recording_and_a_resident_cupti_go_by_samples)
{
    struct run run;

    begin(&run);
    run.filter.to = (struct optional){true, 5};
    trace_whole(&run);
    assert_near(total(&run).value, 200000);

    begin(&run);
    run.last_flags = GPUTAP_RESIDENT;
    trace_whole(&run);
    assert_near(total(&run).value, 200000);
}

TEST(lost_tally_does_not_spoil_samples_of_every_launch)
{
    struct run run;

    begin(&run);
    for (int i = 1; i <= 4; i++)
        sample(&run, 0, GPUTAP_TRACED, 1, 1000 * i);
    count(&run, 0, 4, 1, 1000);
    assert_near(total(&run).value, 10000);
}

TEST(site_whose_tally_is_missing_goes_by_its_own_samples)
{
    struct run run;

    begin(&run);
    count(&run, 0, 20, 10, 10 * 1000);
    sample(&run, 0, GPUTAP_CALIBRATED, 10, 1000);
    count(&run, 1, 1, 0, 0);
    sample(&run, 1, GPUTAP_TRACED, 1, 8e6);
    assert_near(total(&run).value, 20 * 1000 + 8e6);
}

/* The first launch after attaching has a site of its own, and comes before the first visit. */
TEST(rough_reading_of_a_short_kernel_is_no_drift)
{
    struct run run;

    begin(&run);
    run.shared_error = SHARED_ERROR_UNIT;
    count(&run, 0, 1, 0, 0);
    sample(&run, 0, GPUTAP_EVENTS_ONLY, 1, 300);
    count(&run, 1, 120, 4, 4 * 1900);
    assert_near(total(&run).value, 300 + 120 * 1900);
}

TEST(tally_does_not_make_one_streams_time_exact)
{
    struct run run;

    begin(&run);
    run.filter.stream = (struct optional){true, 0};
    trace_whole(&run);

    struct interval ns = total(&run);
    assert_true(ns.margin > ns.value / 2);
}

TEST(sites_that_were_not_timed_again_drift_with_those_that_were)
{
    struct run run;

    begin(&run);
    for (uint32_t site = 0; site < 20; site++) {
        count(&run, site, 15, 10, 10 * 1000.0 * (site + 1));
        if (site % 4 == 0)
            sample(&run, site, GPUTAP_EVENTS_ONLY, 20, 3 * 1000.0 * (site + 1));
    }

    struct interval ns = total(&run);
    assert_near(ns.value, 210 * 1000.0 * (10 + 3 * 5));
    assert_true(ns.margin > 0.1 * ns.value); /* they need not have */
    assert_true(run.estimate.is_rough);
}

TEST(launches_between_a_visit_and_a_change_may_be_of_either_kind)
{
    struct run run;

    begin(&run);
    count(&run, 0, 150, 100, 100 * 1000);
    for (int i = 0; i < 20; i++)
        sample(&run, 0, GPUTAP_CALIBRATED, 1, 50000);

    struct interval ns = total(&run);
    assert_between(100 * 1000 + 20 * 50000 + 30 * 1000, interval_low(ns), ns.value);
    assert_between(100 * 1000 + 20 * 50000 + 30 * 50000, ns.value, interval_high(ns));
}

static void repeat_sample(struct run *run, uint32_t site, enum gputap_timing timing, int samples,
                          double ns)
{
    for (int i = 0; i < samples; i++)
        sample(run, site, timing, 10, ns);
}

/* Ten sites take 1 us. Then half of them are sampled again, at these two durations. */
static struct interval total_after_late_samples(uint32_t changed, double first_ns, double last_ns)
{
    struct run run;

    begin(&run);
    for (uint32_t site = 0; site < 10; site++)
        count(&run, site, 200, 0, 0);
    tick(&run);
    for (uint32_t site = 0; site < 10; site++)
        repeat_sample(&run, site, GPUTAP_CALIBRATED, 20, 1000);
    for (uint32_t site = 0; site < 10; site++)
        count(&run, site, 20, 0, 0);
    tick(&run);
    for (uint32_t site = 0; site < 5; site++) {
        for (int i = 0; i < 20; i++) {
            double ns = i < 2 ? first_ns : last_ns;

            sample(&run, site, GPUTAP_CALIBRATED, 1, site < changed ? ns : 1000);
        }
    }
    return total(&run);
}

TEST(sites_with_no_sample_since_others_changed_may_have_changed_too)
{
    struct interval ns = total_after_late_samples(5, 10000, 10000);

    assert_between(10 * (200 * 1000 + 20 * 10000), ns.value, interval_high(ns));
}

TEST(one_sites_change_and_launches_of_two_lengths_say_nothing_of_other_sites)
{
    struct interval ns = total_after_late_samples(1, 10000, 10000);

    assert_true(ns.margin < 0.03 * ns.value);
    ns = total_after_late_samples(5, 10000, 1000);
    assert_true(ns.margin < 0.03 * ns.value);
}

/* A killed process leaves its counts, but not its last tally. */
TEST(change_that_only_a_visit_saw_may_be_in_the_launches_outside_its_tally)
{
    struct run run;

    begin(&run);
    count(&run, 0, 200, 0, 0);
    tick(&run);
    repeat_sample(&run, 0, GPUTAP_CALIBRATED, 20, 1000);
    count(&run, 0, 60, 40, 40 * 10000);
    tick(&run);
    repeat_sample(&run, 0, GPUTAP_TRACED, 4, 10000);

    struct interval ns = total(&run);
    assert_between(200 * 1000 + 60 * 10000, ns.value, interval_high(ns));
}

TEST(launches_that_an_abrupt_end_left_untimed_are_like_the_last_samples)
{
    struct run run;

    begin(&run);
    count(&run, 0, 1100, 0, 0);
    tick(&run);
    repeat_sample(&run, 0, GPUTAP_CALIBRATED, 100, 1000);
    for (int i = 0; i < 100; i++)
        sample(&run, 0, GPUTAP_CALIBRATED, 1, 10000);
    count(&run, 0, 100, 0, 0);
    run.last_flags = PROCESS_ENDED_ABRUPTLY | PROCESS_COUNTED_TO_END;

    struct interval ns = total(&run);
    assert_between(1000 * 1000 + 200 * 10000, ns.value, interval_high(ns));
}

TEST(launches_before_the_first_sample_of_a_change_may_be_like_the_visits)
{
    struct run run;

    begin(&run);
    count(&run, 0, 80, 40, 40 * 1000);
    tick(&run);
    repeat_sample(&run, 0, GPUTAP_TRACED, 4, 1000);
    count(&run, 0, 200, 0, 0);
    repeat_sample(&run, 0, GPUTAP_CALIBRATED, 24, 10000);

    struct interval ns = total(&run);
    assert_between(80 * 1000 + 200 * 10000, interval_low(ns), ns.value);
}

/* 40 sites, with long tails, that become twice as slow at some time after the visit. */
TEST(intervals_hold_the_truth_after_a_change)
{
    const int seeds = 300, steps = 400, traced_steps = 100;
    double held = 0, bias = 0;

    for (int seed = 1; seed <= seeds; seed++) {
        uint64_t random = (uint64_t)seed;
        double truth = 0, change = traced_steps + (steps - traced_steps) * random_unit(&random);
        struct run run;

        begin(&run);
        for (uint32_t site = 0; site < 40; site++) {
            double traced_ns = 0;

            for (int step = 0; step < steps; step++) {
                double ns = round(-log(1 - random_unit(&random)) * 1000 * (site + 1) *
                                  (1 + (step > change)));

                truth += ns;
                traced_ns += step < traced_steps ? ns : 0;
                if (random_unit(&random) < 0.01)
                    sample(&run, site, step < traced_steps ? GPUTAP_TRACED : GPUTAP_CALIBRATED, 100,
                           ns);
            }
            count(&run, site, (uint64_t)steps, (uint64_t)traced_steps, traced_ns);
        }

        struct interval ns = total(&run);
        held += fabs(ns.value - truth) <= ns.margin;
        bias += ns.value / truth - 1;
    }
    print_message("intervals hold the truth for %.1f%% of totals\n", percent_of(held, seeds));
    assert_between(held / seeds, 0.92, 0.995);
    assert_between(bias / seeds, -0.02, 0.02);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(run_that_was_traced_whole_is_exact_in_sites_without_samples_too),
        cmocka_unit_test(stretch_of_a_recording_and_a_resident_cupti_go_by_samples),
        cmocka_unit_test(lost_tally_does_not_spoil_samples_of_every_launch),
        cmocka_unit_test(site_whose_tally_is_missing_goes_by_its_own_samples),
        cmocka_unit_test(rough_reading_of_a_short_kernel_is_no_drift),
        cmocka_unit_test(tally_does_not_make_one_streams_time_exact),
        cmocka_unit_test(sites_that_were_not_timed_again_drift_with_those_that_were),
        cmocka_unit_test(launches_between_a_visit_and_a_change_may_be_of_either_kind),
        cmocka_unit_test(sites_with_no_sample_since_others_changed_may_have_changed_too),
        cmocka_unit_test(one_sites_change_and_launches_of_two_lengths_say_nothing_of_other_sites),
        cmocka_unit_test(change_that_only_a_visit_saw_may_be_in_the_launches_outside_its_tally),
        cmocka_unit_test(launches_that_an_abrupt_end_left_untimed_are_like_the_last_samples),
        cmocka_unit_test(launches_before_the_first_sample_of_a_change_may_be_like_the_visits),
        cmocka_unit_test(intervals_hold_the_truth_after_a_change),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
