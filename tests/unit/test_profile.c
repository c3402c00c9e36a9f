/* Seeded property tests of the join, the recording and the estimator, fed by the agent's picker. */
#include <math.h>

#include "agent/sources/kernels/picker.h"
#include "collector/profile/estimate.h"
#include "collector/profile/reader.h"
#include "common/hash.h"
#include "tests/unit/script.h"
#include "tests/unit/unit.h"

enum {
    KERNELS = 8,
    SITES = 24,
    SEEDS = 300
};

static const struct filter everything;

struct run {
    struct profile profile;
    struct script script;
    struct estimate estimate;
    double truth[KERNELS];
};

static void begin(struct run *run)
{
    *run = (struct run){.profile.filter = &everything};
    profile_init(&run->profile);
    script_start(&run->script, profile_feed, &run->profile);
}

static void estimate(struct run *run)
{
    script_finish(&run->script);
    assert_true(run->profile.ended && !run->profile.damaged);
    estimate_compute(&run->estimate, &run->profile);
}

static void end(struct run *run)
{
    estimate_free(&run->estimate);
    profile_free(&run->profile);
}

static void add_kernel(struct run *run, uint32_t id, uint32_t kernel, uint64_t ns)
{
    join_kernel(&run->script.join, &run->script.process, id,
                script_kernel(&run->script, kernel, ns), 0);
}

static uint64_t duration_at(uint32_t place, uint64_t *random)
{
    return (uint64_t)(1000.0 * (1 + place * place % 37) * (0.7 + 0.6 * random_unit(random)));
}

/* 30 s of steps of SITES launches, eager or as one graph, of which `lost` of the samples go
 * missing. */
static void simulate(struct run *run, uint64_t seed, bool is_graph, double lost)
{
    const uint32_t steps = 3000, sites = is_graph ? 1 : SITES;
    uint64_t random = seed;
    struct picker picker;

    picker_init(&picker, ~seed);
    picker_set_limit(&picker, is_graph ? 20 : 100);
    for (uint32_t step = 0; step < steps; step++) {
        double weight = 0;
        picker_advance(&picker, (step + 1) * 10 * NS_PER_MS, is_graph ? 2 : INFINITY);
        for (uint32_t place = 0; place < SITES; place++) {
            uint32_t id = step * SITES + (is_graph ? 0 : place);
            uint64_t ns = duration_at(place, &random);
            run->truth[place % KERNELS] += (double)ns;
            if (place < sites) {
                weight = picker_pick(&picker, is_graph ? 1 : 1 + place * place % 37);
                weight = random_unit(&random) < lost ? 0 : weight;
            }
            if (weight && place < sites)
                script_launch(&run->script, id,
                              script_site(&run->script, place, place % KERNELS, is_graph), weight,
                              is_graph);
            if (weight)
                add_kernel(run, id, place % KERNELS, ns);
        }
    }
    for (uint32_t place = 0; place < sites; place++) {
        uint32_t site = script_site(&run->script, place, place % KERNELS, is_graph);
        vec_push(&run->script.process.counts, (struct site_count){site, steps});
    }
    script_tick(&run->script, is_graph ? 0 : steps * SITES, is_graph ? steps : 0);
}

static void check_coverage(bool is_graph, double lost)
{
    double held = 0, totals_held = 0, bias = 0;

    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct run run;
        double total = 0;

        begin(&run);
        simulate(&run, seed, is_graph, lost);
        estimate(&run);
        assert_int_equal(run.estimate.kernels.count, KERNELS);
        vec_each (row, &run.estimate.kernels) {
            double truth = run.truth[row->name[1] - '0'];
            assert_between(row_launches(row), 8999.99, 9000.01);
            held += fabs(row->gpu_ns.value - truth) <= row->gpu_ns.margin;
            total += truth;
        }
        assert_between(run.estimate.gpu_ns.value / total, 0.97, 1.03);
        totals_held += fabs(run.estimate.gpu_ns.value - total) <= run.estimate.gpu_ns.margin;
        bias += run.estimate.gpu_ns.value / total - 1;
        end(&run);
    }
    print_message("intervals hold the truth for %.1f%% of kernels and %.1f%% of totals\n",
                  percent_of(held, SEEDS * KERNELS), percent_of(totals_held, SEEDS));
    assert_between(held / (SEEDS * KERNELS), 0.93, 0.975);
    assert_between(totals_held / SEEDS, 0.91, 0.985);
    assert_between(bias / SEEDS, -0.002, 0.002);
}

TEST(eager_intervals_hold_the_truth_95_times_in_100)
{
    check_coverage(false, 0);
}

TEST(graph_intervals_do_too)
{
    check_coverage(true, 0);
}

TEST(and_they_survive_the_loss_of_most_samples)
{
    check_coverage(false, 0.7);
}

TEST(kernel_that_was_never_timed_is_listed_as_such)
{
    struct run run;

    begin(&run);
    uint32_t site = script_site(&run.script, 1, 1, 0);
    vec_push(&run.script.process.counts, (struct site_count){site, 5});
    script_tick(&run.script, 7, 0); /* a message with 2 more was lost */
    estimate(&run);
    assert_true(run.estimate.kernels.count == 1 && run.estimate.kernels.at[0].samples == 0);
    assert_between(run.estimate.kernels.at[0].untimed_launches, 7, 7);
    end(&run);
}

TEST(kernels_join_in_either_order_or_are_counted)
{
    struct run run;

    begin(&run);
    uint32_t eager = script_site(&run.script, 1, 1, 0), graph = script_site(&run.script, 2, 0, 2);
    add_kernel(&run, UINT32_MAX, 1, 100);
    script_launch(&run.script, UINT32_MAX, eager, 1, false);
    script_launch(&run.script, 0, eager, 1, false);
    join_sweep(&run.script.join, &run.script.process, 300 * NS_PER_S);
    add_kernel(&run, 0, 1, 100);
    add_kernel(&run, 77, 1, 100);

    /* One whole graph launch, and half of another across a gap. */
    for (uint32_t id = 10; id <= 11; id++) {
        script_launch(&run.script, id, graph, 1, true);
        for (uint32_t node = 0; node < (id == 10 ? 4 : 2); node++)
            add_kernel(&run, id, 2, 10);
    }
    estimate(&run);
    assert_int_equal(run.script.process.amounts[LOST_UNMATCHED], 1);
    assert_int_equal(run.script.process.amounts[LOST_PARTIAL], 2);
    assert_between(run.estimate.gpu_ns.value, 240, 240);
    end(&run);
}

static int keep_chunk(void *context, const uint8_t *chunk, size_t size)
{
    bytes_put(context, chunk, size);
    return 0;
}

TEST(durations_survive_the_recording_and_any_cut_is_safe)
{
    struct bytes records = {0};
    struct run run;
    uint64_t random = 1;
    double total = 0;

    script_start(&run.script, keep_chunk, &records);
    for (uint32_t id = 0; id < 100; id++) {
        uint64_t ns = random_next(&random) >> (20 + id % 44);
        script_launch(&run.script, id, script_site(&run.script, id, id % KERNELS, 0), 1, false);
        add_kernel(&run, id, id % KERNELS, ns);
        total += (double)ns;
    }
    script_finish(&run.script);
    for (size_t size = 0; size <= records.count; size++) {
        run.profile = (struct profile){.filter = &everything};
        profile_init(&run.profile);
        profile_feed(&run.profile, records.at, size);
        estimate_compute(&run.estimate, &run.profile);
        assert_int_equal(run.profile.ended, size == records.count);
        assert_between(run.estimate.gpu_ns.value, size == records.count ? total : 0, total);
        end(&run);
    }
    vec_free(&records);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eager_intervals_hold_the_truth_95_times_in_100),
        cmocka_unit_test(graph_intervals_do_too),
        cmocka_unit_test(and_they_survive_the_loss_of_most_samples),
        cmocka_unit_test(kernel_that_was_never_timed_is_listed_as_such),
        cmocka_unit_test(kernels_join_in_either_order_or_are_counted),
        cmocka_unit_test(durations_survive_the_recording_and_any_cut_is_safe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
