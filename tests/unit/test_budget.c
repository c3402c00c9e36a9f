/* How the agent limits what its visits, its picks and its search for a loop cost. */
#include "agent/allowance.h"
#include "agent/base/options.h"
#include "agent/sources/kernels/budget.h"
#include "agent/sources/steps/anchors.h"
#include "common/base.h"
#include "tests/unit/unit.h"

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

static double picks_beside(struct budget *budget, uint64_t launches_per_second, uint64_t seconds)
{
    struct workload second = {
        {launches_per_second}, NS_PER_S, {1}, .collected_ns = seconds * NS_PER_S};

    for (int i = 0; i < 15; i++)
        budget_update(budget, &second);
    return budget->picks_per_second[EAGER];
}

/* One pick in four has events, and one in `idle_period` of those finds its stream idle. */
static double picks_allowed(struct budget *budget, int idle_period)
{
    for (int pick = 0; pick < 4000; pick++) {
        enum stream_sight sight = sight_of(idle_period && pick / 4 % idle_period == 0);

        budget_charge(budget, EAGER, true, 50 * NS_PER_US);
        budget_note_kernel(budget, 10, pick % 4 ? STREAM_UNSEEN : sight, 2000);
    }
    return picks_beside(budget, 1000, 0);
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

TEST(picks_make_room_for_counting_after_a_first_profile)
{
    struct budget budget = {0};

    options.budget = 0.01;
    budget_init(&budget);

    double usual = picks_allowed(&budget, 1);
    assert_between(picks_beside(&budget, 40000, 5) / usual, 0.99, 1.01);
    assert_between(picks_beside(&budget, 40000, 15) / usual, 0.33, 0.34);
    assert_between(picks_beside(&budget, 2000, 15) / usual, 0.92, 0.94);
    usual = picks_allowed(&budget, 0);
    assert_between(picks_beside(&budget, 40000, 15) / usual, 0.95, 1);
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
        cmocka_unit_test(own_visits_leak_no_more_than_each_day_allows),
        cmocka_unit_test(own_visits_take_a_third_of_the_overhead_budget),
        cmocka_unit_test(picks_are_cheap_only_while_the_gpu_is_surely_busy),
        cmocka_unit_test(picks_make_room_for_counting_after_a_first_profile),
        cmocka_unit_test(search_for_a_loop_tries_frequent_kernels_only_in_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
