/* What visits teach about a site, and how readings of CUDA events are judged by that. */
#include "agent/sources/kernels/calibration.h"
#include "agent/sources/sites.h"
#include "common/base.h"
#include "tests/unit/unit.h"

TEST(graph_launch_whose_first_record_came_early_teaches_nothing)
{
    static struct calibrations all;
    static struct site site = {.key.graph_id = 1};
    struct cupti_kernel kernel = {.start = 1000, .end = 2000, .graph_id = 1, .name = "node"};

    assert_int_equal(names_init(), 0);
    calibrations_begin_visit(&all);
    for (kernel.correlation_id = 1; kernel.correlation_id <= 2; kernel.correlation_id++) {
        for (kernel.graph_node_id = 1; kernel.graph_node_id <= 2; kernel.graph_node_id++) {
            if (kernel.graph_node_id == kernel.correlation_id) /* the second launch ends late */
                calibrations_note_launch(&all, &site, kernel.correlation_id, 1);
            calibrations_note_record(&all, &kernel, (struct own_time){kernel.start, true});
        }
    }
    calibrations_end_visit(&all);
    assert_true(site.calibration->mean_ns == 2000 && site.calibration->split.known.at[0].runs == 1);
}

TEST(delay_after_a_launch_does_not_shorten_a_kernel_that_no_visit_has_seen)
{
    static struct calibrations all;
    static struct site site;

    calibrations_init(&all);

    double usual_ns = calibration_judge(&all, &site, &(struct reading){55000, 5000, true}).ns;
    double delayed_ns =
        calibration_judge(&all, &site, &(struct reading){3000000, 3000000, true}).ns;
    assert_true(usual_ns > 45000 && delayed_ns == usual_ns);
}

TEST(shapes_that_push_each_other_out_stop_asking_for_visits)
{
    static struct models models;
    const struct site graphs[] = {{.key.shape = 1}, {.key.shape = 1 + COUNT_OF(models.at)}};
    unsigned visits = 0;

    for (uint64_t tick = 1; tick <= 100; tick++) {
        const struct site *graph = &graphs[visits % 2];

        if (models_ask_for_visit(&models, graph->key.shape, tick, visits + 1)) {
            models_offer(&models, graph);
            assert_ptr_equal(model_of(&models, graph->key.shape), graph);
            visits++;
        }
    }
    assert_int_equal(visits, 2);
}

static void trace_launch(struct calibrations *all, struct site *site, uint32_t id, uint64_t ns)
{
    struct cupti_kernel kernel = {.correlation_id = id, .start = 1, .end = 1 + ns};

    calibrations_note_launch(all, site, id, 1);
    calibrations_note_record(all, &kernel, (struct own_time){kernel.start, true});
}

/* Visits 1,000 launches of 17 us, of which the last `slow` of each `period` take 58. */
static bool asks_after_visit(struct calibrations *all, struct site *site, uint32_t period,
                             uint32_t slow)
{
    calibrations_begin_visit(all);
    for (uint32_t i = 0; i < 1000; i++)
        trace_launch(all, site, i + 1, i % period >= period - slow ? 58000 : 17000);
    calibrations_end_visit(all);
    return calibration_asks_for_visit(all, site, now_ns(), 1);
}

TEST(short_kernel_that_changes_late_in_a_visit_is_doubted_and_gets_one_more)
{
    static struct calibrations all;
    static struct site site;

    assert_false(asks_after_visit(&all, &site, 40, 10)); /* as where layers share a site */
    assert_between(calibration_judge(&all, &site, NULL).shared_error, 0, 0.05);
    assert_true(asks_after_visit(&all, &site, 1000, 150));

    struct judgement recalled = calibration_judge(&all, &site, NULL);
    assert_between(58000, 0, site.calibration->mean_ns * (1 + 2 * recalled.shared_error));
    assert_false(asks_after_visit(&all, &site, 1000, 150));
    assert_false(asks_after_visit(&all, &site, 1, 1));
    assert_between(calibration_judge(&all, &site, NULL).shared_error, 0, 0.05);
    calibration_forget(&all, &site);
}

TEST(dependent_launch_is_traced_anew_later_where_counting_takes_the_budget)
{
    static struct calibrations all;
    static struct site site = {.has_dependency = true};

    assert_false(asks_after_visit(&all, &site, 1, 0));
    assert_false(calibration_asks_for_visit(&all, &site, now_ns() + 15 * NS_PER_S, 1));
    assert_true(calibration_asks_for_visit(&all, &site, now_ns() + 25 * NS_PER_S, 1));
    assert_false(calibration_asks_for_visit(&all, &site, now_ns() + 55 * NS_PER_S, 1.0 / 3));
    assert_true(calibration_asks_for_visit(&all, &site, now_ns() + 65 * NS_PER_S, 1.0 / 3));
    calibration_forget(&all, &site);
}

TEST(first_samples_have_the_visits_mean_and_later_ones_its_spread)
{
    static struct calibrations all;
    static struct site site;
    double sum = 0, longest = 0;

    calibrations_init(&all);
    all.random = 1;
    asks_after_visit(&all, &site, 2, 1);
    for (int i = 0; i < KEPT_DURATIONS; i++)
        assert_between(calibration_judge(&all, &site, NULL).ns, 37499, 37501);
    for (int i = 0; i < KEPT_DURATIONS; i++) {
        double ns = calibration_judge(&all, &site, NULL).ns;

        sum += ns;
        longest = MAX(longest, ns);
    }
    assert_between(sum / KEPT_DURATIONS, 37499, 37501);
    assert_true(longest > 40000);
    calibration_forget(&all, &site);
}

/* Makes the site one of 9 us, on a host whose launch calls put 16 us into a reading. */
static void calibrate_on_slow_host(struct calibrations *all, struct site *site)
{
    calibrations_init(all);
    calibrations_begin_visit(all);
    trace_launch(all, site, 1, 9000);
    calibrations_end_visit(all);
    for (int i = 0; i < 300; i++)
        calibration_judge(all, site, &(struct reading){25000, 24000, true});
}

TEST(host_that_becomes_faster_does_not_shorten_a_kernel)
{
    static struct calibrations all;
    static struct site site;

    calibrate_on_slow_host(&all, &site);
    for (int i = 0; i < 10; i++)
        assert_between(calibration_judge(&all, &site, &(struct reading){19000, 15000, true}).ns,
                       8999, 9001);
    assert_false(calibration_asks_for_visit(&all, &site, now_ns(), 1));
    calibration_forget(&all, &site);
}

TEST(long_reading_that_nothing_settles_is_inside_the_interval)
{
    static struct calibrations all;
    static struct site site;

    calibrate_on_slow_host(&all, &site);

    struct judgement last = calibration_judge(&all, &site, &(struct reading){106000, 24000, true});
    double doubted_ns = last.doubted_ns;
    assert_between(doubted_ns, 89000, 91000);
    assert_false(calibration_judge_again(&site, doubted_ns, true, &last));
    assert_true(calibration_judge_again(&site, doubted_ns, false, &last));
    assert_between(last.ns * (1 + last.shared_error), 89000, 91000);

    calibration_judge(&all, &site, &(struct reading){25000, 24000, true});
    assert_true(calibration_judge_again(&site, doubted_ns, false, &last));
    assert_between(last.ns * (1 + last.shared_error), 9000, 9900);
    calibration_forget(&all, &site);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(graph_launch_whose_first_record_came_early_teaches_nothing),
        cmocka_unit_test(delay_after_a_launch_does_not_shorten_a_kernel_that_no_visit_has_seen),
        cmocka_unit_test(shapes_that_push_each_other_out_stop_asking_for_visits),
        cmocka_unit_test(short_kernel_that_changes_late_in_a_visit_is_doubted_and_gets_one_more),
        cmocka_unit_test(dependent_launch_is_traced_anew_later_where_counting_takes_the_budget),
        cmocka_unit_test(first_samples_have_the_visits_mean_and_later_ones_its_spread),
        cmocka_unit_test(host_that_becomes_faster_does_not_shorten_a_kernel),
        cmocka_unit_test(long_reading_that_nothing_settles_is_inside_the_interval),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
