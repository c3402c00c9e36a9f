/* Seeded property tests of the picker, the correlation map and the site table. */
#include <math.h>
#include <stdlib.h>

#include "agent/allowance.h"
#include "agent/base/captures.h"
#include "agent/base/options.h"
#include "agent/base/state.h"
#include "agent/sources/kernels/budget.h"
#include "agent/sources/kernels/calibration.h"
#include "agent/sources/kernels/correlation.h"
#include "agent/sources/kernels/picker.h"
#include "agent/sources/sites.h"
#include "agent/sources/steps/anchors.h"
#include "common/base.h"
#include "common/driver_abi.h"
#include "common/hash.h"
#include "tests/unit/unit.h"

enum {
    STEP = 290
};

static struct picker new_picker(uint64_t seed, double limit)
{
    struct picker picker;

    picker_init(&picker, seed);
    picker_set_limit(&picker, limit);
    return picker;
}

TEST(bucket_is_a_ceiling_and_is_mostly_spent)
{
    for (uint64_t seed = 1; seed <= 200; seed++) {
        uint64_t random = seed, launches = 0;
        double limit = pow(10, 3 * random_unit(&random) - 0.7), seconds = 10 + 20 / limit,
               picks = 0;
        struct picker picker = new_picker(seed, limit);

        for (uint64_t ms = 1; (double)ms < seconds * 1e3; ms++) {
            picker_advance(&picker, ms * NS_PER_MS, INFINITY);
            for (uint64_t burst = random_next(&random) % 10; burst; burst--)
                picks += picker_pick(&picker, (double)(1 + launches++ % 7)) > 0;
            assert_between(picks, 0, MAX(limit, 1) + limit * (double)ms / 1e3);
        }
        assert_between(picks, 0.75 * limit * seconds, INFINITY);
    }
}

TEST(allowance_paces_below_the_limit)
{
    struct picker picker = new_picker(1, 100);
    double picks = 0;

    for (uint64_t ms = 1; ms <= 100000; ms++) {
        picker_advance(&picker, ms * NS_PER_MS, 3);
        picks += picker_pick(&picker, 1) > 0;
    }
    assert_between(picks, 285, 330);
}

/* A plain bucket would give every pick to the first launch of the step. */
TEST(picks_are_even_over_a_bursty_step_and_weights_add_up)
{
    double picks[10] = {0}, total = 0, weight = 0, launches = 0;

    for (uint64_t seed = 1; seed <= 10; seed++) {
        struct picker picker = new_picker(seed, 100);
        for (uint64_t step = 1; step <= 3000; step++) {
            picker_advance(&picker, step * 10 * NS_PER_MS, INFINITY);
            for (int place = 0; place < STEP; place++, launches++) {
                double picked = picker_pick(&picker, 1);
                picks[place * 10 / STEP] += picked > 0;
                total += picked > 0;
                weight += picked;
            }
        }
    }
    for (int tenth = 0; tenth < 10; tenth++)
        assert_between(picks[tenth] / total, 0.09, 0.11);
    assert_between(weight / launches, 0.98, 1.02);
}

/* At the odds of the quick loop, the slow one's last kernel would get one pick a second. */
TEST(every_kernel_of_a_loop_that_has_become_slow_is_soon_picked)
{
    double picks[3] = {0}, weights[3] = {0};
    const int seeds = 200, slow_steps = 20;

    for (int seed = 1; seed <= seeds; seed++) {
        struct picker picker = new_picker((uint64_t)seed, 100);
        uint64_t now = 0;

        for (int step = -4000; step < slow_steps; step++) {
            picker_advance(&picker, now += (step < 0 ? 1 : 30) * NS_PER_MS, INFINITY);
            for (int place = 0; place < 3; place++) {
                double weight = picker_pick(&picker, 1);

                picks[place] += step >= 0 && weight > 0;
                weights[place] += step >= 0 ? weight : 0;
            }
        }
    }
    for (int place = 0; place < 3; place++) {
        assert_between(picks[place] / seeds, 6, 12);
        assert_between(weights[place] / seeds / slow_steps, 0.9, 1.1);
    }
}

static struct correlation map;
static uint64_t retirements;

static void count_retirement(void *context, const struct pick *pick)
{
    (void)context;
    (void)pick;
    retirements++;
}

static bool deliver(uint32_t id, uint64_t now)
{
    correlation_lock(&map);
    struct admission *admission = correlation_find(&map, id);
    if (admission)
        correlation_note_record(admission, true, now);
    correlation_unlock(&map);
    return admission;
}

TEST(map_is_bounded_and_its_books_balance)
{
    uint64_t random = 1, now = NS_PER_S, added = 0;
    uint32_t id = UINT32_MAX - 1000;

    assert_int_equal(correlation_init(&map, count_retirement, NULL), 0);
    for (int round = 0; round < 3 * MAX_ADMISSIONS; round++, id += 2) {
        struct admission *admission =
            correlation_add(&map, &(struct pick){.correlation_id = id, .monotonic_ns = now});
        bool launched = random_next(&random) % 10;

        if (admission)
            correlation_confirm(admission, launched);
        added += admission != NULL;
        assert_false(deliver(id + 1, now));
        if (random_next(&random) % 4 == 0)
            assert_int_equal(deliver(id, now), admission && launched);
        assert_between(correlation_size(&map), 0, MAX_ADMISSIONS);
        if (round % (3 * MAX_ADMISSIONS / 2) == MAX_ADMISSIONS + 1000)
            correlation_sweep(&map, now += 10 * NS_PER_S);
    }
    correlation_abandon_all(&map);
    assert_true(agent.counters[GPUTAP_MAP_FULL] && agent.counters[GPUTAP_EXPIRED]);
    assert_int_equal(correlation_size(&map), 0);
    assert_int_equal(retirements, added);
    assert_int_equal(agent.counters[GPUTAP_ADMITTED], agent.counters[GPUTAP_DELIVERED] +
                                                          agent.counters[GPUTAP_EXPIRED] +
                                                          agent.counters[GPUTAP_ABANDONED]);
}

TEST(full_site_table_still_counts_each_kernel_by_name)
{
    static struct site_table table;
    static char scratch[GPUTAP_NAME_MAX];
    static const char *const names[] = {"first", "second"};
    uint64_t random = 1, first = 0;

    assert_int_equal(names_init(), 0);
    for (uint32_t i = 0; i < 100000; i++) {
        struct cupti_geometry geometry = {
            {(uint32_t)random_next(&random), 1, 1}, {i % 1024, 1, 1}, 0};
        struct launch launch = {
            .handle = names[i % 2], .symbol = names[i % 2], .geometry = &geometry};
        site_count_launch(&table, site_of_kernel(&table, &launch, scratch), EAGER);
    }
    for (uint32_t i = 0; i < table.count; i++)
        first += table.sites[i].name == name_intern("first") ? table.sites[i].head.launches : 0;
    assert_int_equal(first, 50000);
    for (uint32_t id = 1; id <= GRAPH_ROOM; id++)
        assert_int_equal(site_of_graph(&table, &table, id)->key.graph_id, id);
    assert_int_equal(site_of_graph(&table, &table, UINT16_MAX)->key.graph_id, GPUTAP_OTHER_GRAPHS);
}

/* Launches the kernels that these letters name, and returns how many were not foreseen. */
static int launch_letters(struct site_table *table, const char *letters)
{
    static const char names[][2] = {"a", "b", "c", "d", "e"};
    static char scratch[GPUTAP_NAME_MAX];
    int surprises = 0;

    for (; *letters; letters++) {
        struct cupti_geometry geometry = {{1, 1, 1}, {32, 1, 1}, 0};
        const char *name = names[*letters - 'a'];
        struct launch launch = {.handle = name, .symbol = name, .geometry = &geometry};
        const struct site *foreseen = site_foreseen(table, &launch);
        struct site *site = site_of_kernel(table, &launch, scratch);

        if (foreseen)
            assert_ptr_equal(foreseen, site);
        surprises += !foreseen;
        site_count_launch(table, site, EAGER);
    }
    return surprises;
}

TEST(launch_that_differs_in_one_thing_is_not_of_the_site)
{
    __u32 dimensions[] = {1, 2, 3, 4, 5, 6};
    const struct site_head site = {dimensions, {1, 2, 3, 4, 5, 6}, .is_dependent = true};

    assert_true(site_is_of(&site, dimensions, dimensions, true));
    assert_false(site_is_of(&site, dimensions, dimensions, false));
    assert_false(site_is_of(&site, (void *)((uintptr_t)dimensions ^ 1UL << 40), dimensions, true));
    for (size_t i = 0; i < COUNT_OF(dimensions); i++) {
        dimensions[i] ^= 1U << 31;
        assert_false(site_is_of(&site, dimensions, dimensions, true));
        dimensions[i] ^= 1U << 31;
    }
}

TEST(site_with_two_successors_in_turn_foresees_both)
{
    static struct site_table table;
    const char *layer = "abcdabce";
    uint64_t random = 1;

    assert_int_equal(names_init(), 0);
    launch_letters(&table, layer);
    launch_letters(&table, layer);
    assert_int_equal(launch_letters(&table, layer), 0);
    agent.module_epoch++;
    assert_true(launch_letters(&table, layer) > 0);
    for (int i = 0; i < 10000; i++)
        launch_letters(&table, (char[]){(char)('a' + random_next(&random) % 5), '\0'});
}

TEST(retired_sites_make_room_unless_they_were_launched_again)
{
    static struct site_table table;

    for (uint32_t id = 1; id <= MAX_FINE_SITES; id++) {
        struct site *site = site_of_graph(&table, &table, id);

        site_count_launch(&table, site, GRAPH);
        site->launches_sent = 1;
        if (id <= 100)
            site_retire(site);
    }
    site_count_launch(&table, site_of_graph(&table, &table, 7), GRAPH);
    table.has_retired_sites = true;
    for (uint32_t id = 10001; id <= 10099; id++)
        assert_int_equal(site_of_graph(&table, &table, id)->key.graph_id, id);
    assert_int_equal(site_of_graph(&table, &table, 10100)->key.graph_id, GPUTAP_OTHER_GRAPHS);
    assert_int_equal(site_of_graph(&table, &table, 7)->head.launches, 2);
    assert_ptr_equal(site_of_graph(&table, &table, 101), &table.sites[100]);
}

TEST(own_visits_leak_no_more_than_each_day_allows)
{
    const uint64_t day_ns = 86400 * NS_PER_S;
    struct allowance allowance;
    uint64_t now = NS_PER_S, before = 0;

    options_read(NULL);
    allowance_init(&allowance, now);
    for (int day = 0; day < 3; day++) {
        double limit = (day ? 4 : 32) << 20;

        for (uint64_t end = now + day_ns; now < end; now += NS_PER_S) {
            if (allowance_check(&allowance, now, 1) == NOT_REFUSED)
                allowance_charge_leak(&allowance, now, 1);
            assert_true(allowance.leaked_bytes <= allowance_limit_bytes(&allowance, now));
            if (now == 60 * NS_PER_S)
                assert_between((double)allowance.leaked_bytes, limit / 4, limit / 2);
        }
        assert_between((double)(allowance.leaked_bytes - before), 0.8 * limit, limit);
        before = allowance.leaked_bytes;
    }
}

TEST(own_visits_take_a_third_of_the_overhead_budget)
{
    struct allowance allowance;
    double spent_ns = 0;

    options_read((char *[]){"GPUTAP_VISIT_LEAK_MB=off", NULL});
    allowance_init(&allowance, 0);
    for (uint64_t now = 0; now < 3600 * NS_PER_S; now += NS_PER_S) {
        if (allowance_check(&allowance, now, 1) == NOT_REFUSED) {
            allowance_charge_time(&allowance, 40e6);
            spent_ns += 40e6;
        }
    }
    assert_between(spent_ns / 3600e9, 0.0033, 0.0035);
}

TEST(captures_are_known_by_stream)
{
    static struct thread thread;
    static char first, second, joined;

    captures_add(&thread, &first);
    captures_after_end(&thread, &second, DRIVER_OK); /* it began before the agent was watching */
    assert_int_equal(captures.open, 1);
    captures_after_end(&thread, &first, DRIVER_OK);
    assert_int_equal(captures.open, 0);
    captures_observe(&thread, &joined, true);
    assert_int_equal(captures.open, 1);
    captures_after_end(&thread, &second, DRIVER_CAPTURE_INVALIDATED);
    assert_int_equal(captures.open, 0);
}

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

/* Three picks in four are of dependent launches. The others have events, and one in `idle_period`
 * of those finds its stream idle. */
static double picks_allowed(struct budget *budget, int idle_period)
{
    struct workload workload = {.launches = {1000}, NS_PER_S, .threads = {1}};

    for (int pick = 0; pick < 4000; pick++) {
        enum stream_sight sight = sight_of(idle_period && pick / 4 % idle_period == 0);

        budget_charge(budget, EAGER, true, 50 * NS_PER_US);
        budget_note_kernel(budget, 10, pick % 4 ? STREAM_UNSEEN : sight, 2000);
    }
    budget_update(budget, &workload);
    return budget->picks_per_second[EAGER];
}

/* Visits 1,000 launches of 17 us, of which the last `slow` of each `period` take 58. */
static bool asks_after_visit(struct calibrations *all, struct site *site, uint32_t period,
                             uint32_t slow)
{
    calibrations_begin_visit(all);
    for (uint32_t i = 0; i < 1000; i++) {
        uint64_t ns = i % period >= period - slow ? 58000 : 17000;
        struct cupti_kernel kernel = {.correlation_id = i + 1, .start = 1, .end = 1 + ns};

        calibrations_note_launch(all, site, kernel.correlation_id, 1);
        calibrations_note_record(all, &kernel, (struct own_time){kernel.start, true});
    }
    calibrations_end_visit(all);
    return calibration_asks_for_visit(all, site, now_ns());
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

TEST(picks_are_cheap_only_while_the_gpu_is_surely_busy)
{
    struct budget budget = {0};

    options.budget = 0.01;
    budget_init(&budget);

    double when_idle = picks_allowed(&budget, 1);
    assert_in_range(when_idle, 35, 40);
    assert_in_range(picks_allowed(&budget, 0) / when_idle, 19, 21);
    assert_in_range(100 * picks_allowed(&budget, 4) / when_idle, 115, 130);
}

static double picks_beside(struct budget *budget, uint64_t launches_per_second, uint64_t seconds)
{
    budget_update(budget,
                  &(struct workload){
                      {launches_per_second}, NS_PER_S, {1}, .collected_ns = seconds * NS_PER_S});
    return budget->picks_per_second[EAGER];
}

TEST(picks_make_room_for_counting_after_a_first_profile)
{
    struct budget budget = {0};

    options.budget = 0.01;
    budget_init(&budget);

    double usual = picks_allowed(&budget, 1);
    assert_between(picks_beside(&budget, 40000, 5) / usual, 0.99, 1.01);
    assert_between(picks_beside(&budget, 40000, 15) / usual, 0.33, 0.34);
    assert_between(picks_beside(&budget, 2000, 15) / usual, 0.95, 1);
    usual = picks_allowed(&budget, 0);
    assert_between(picks_beside(&budget, 40000, 15) / usual, 0.95, 1);
}

/* Makes the site one of 9 us, on a host whose launch calls put 16 us into a reading. */
static void calibrate_on_slow_host(struct calibrations *all, struct site *site)
{
    struct cupti_kernel kernel = {.correlation_id = 1, .start = 1, .end = 9001};

    calibrations_init(all);
    calibrations_begin_visit(all);
    calibrations_note_launch(all, site, kernel.correlation_id, 1);
    calibrations_note_record(all, &kernel, (struct own_time){kernel.start, true});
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
    assert_false(calibration_asks_for_visit(&all, &site, now_ns()));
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

/* The launches a second, added up, of the anchors after so long a search of two kernels. */
static uint64_t anchored_rate(struct anchors *anchors, struct site_table *table, uint64_t seconds)
{
    uint64_t sum = 0;

    for (struct site *site = table->sites; site < table->sites + table->count; site++)
        site->head.launches = 1 + site->key.name * seconds;
    anchors->since_ns = now_ns() - seconds * NS_PER_S;
    anchors_search(anchors, table, NULL, false);
    for (size_t i = 0; i < ANCHORS; i++)
        sum += anchors->at[i].key;
    return sum;
}

TEST(search_for_a_loop_tries_frequent_kernels_only_in_turns)
{
    static struct anchors anchors;
    static struct site sites[] = {{.key.name = 1500}, {.key.name = 20}};
    static struct site_table table;

    table.sites = sites;
    table.count = COUNT_OF(sites);
    assert_int_equal(anchored_rate(&anchors, &table, 0), 0);
    assert_int_equal(anchored_rate(&anchors, &table, 1), 1520);
    assert_int_equal(anchored_rate(&anchors, &table, 5), 20);
    assert_int_equal(anchored_rate(&anchors, &table, 11), 1520);
    assert_int_equal(anchored_rate(&anchors, &table, 19), 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bucket_is_a_ceiling_and_is_mostly_spent),
        cmocka_unit_test(allowance_paces_below_the_limit),
        cmocka_unit_test(picks_are_even_over_a_bursty_step_and_weights_add_up),
        cmocka_unit_test(every_kernel_of_a_loop_that_has_become_slow_is_soon_picked),
        cmocka_unit_test(map_is_bounded_and_its_books_balance),
        cmocka_unit_test(full_site_table_still_counts_each_kernel_by_name),
        cmocka_unit_test(launch_that_differs_in_one_thing_is_not_of_the_site),
        cmocka_unit_test(site_with_two_successors_in_turn_foresees_both),
        cmocka_unit_test(retired_sites_make_room_unless_they_were_launched_again),
        cmocka_unit_test(own_visits_leak_no_more_than_each_day_allows),
        cmocka_unit_test(own_visits_take_a_third_of_the_overhead_budget),
        cmocka_unit_test(short_kernel_that_changes_late_in_a_visit_is_doubted_and_gets_one_more),
        cmocka_unit_test(picks_are_cheap_only_while_the_gpu_is_surely_busy),
        cmocka_unit_test(picks_make_room_for_counting_after_a_first_profile),
        cmocka_unit_test(host_that_becomes_faster_does_not_shorten_a_kernel),
        cmocka_unit_test(long_reading_that_nothing_settles_is_inside_the_interval),
        cmocka_unit_test(search_for_a_loop_tries_frequent_kernels_only_in_turns),
        cmocka_unit_test(captures_are_known_by_stream),
        cmocka_unit_test(delay_after_a_launch_does_not_shorten_a_kernel_that_no_visit_has_seen),
        cmocka_unit_test(shapes_that_push_each_other_out_stop_asking_for_visits),
        cmocka_unit_test(graph_launch_whose_first_record_came_early_teaches_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
