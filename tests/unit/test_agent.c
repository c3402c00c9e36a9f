/* Seeded property tests of the picker, the correlation map and the site table. */
#include <math.h>
#include <stdlib.h>

#include "agent/base/captures.h"
#include "agent/base/state.h"
#include "agent/sources/kernels/correlation.h"
#include "agent/sources/kernels/picker.h"
#include "agent/sources/sites.h"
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
        cmocka_unit_test(captures_are_known_by_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
