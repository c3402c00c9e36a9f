/* Which of a program's loops is its step. */
#include <math.h>

#include "common/base.h"
#include "common/hash.h"
#include "common/loop.h"
#include "tests/unit/unit.h"

/* Passes that repeat a pattern of launch counts, at 10 µs a launch. */
static struct loop judge(const uint32_t *pattern, size_t length, size_t count, bool has_waits)
{
    struct pass passes[JUDGED_PASSES];

    for (size_t i = 0; i < count; i++)
        passes[i] =
            (struct pass){10 * NS_PER_US * pattern[i % length], pattern[i % length], has_waits};
    return loop_judge(passes, count);
}

#define JUDGE(count, has_waits, ...)                                                               \
    judge((const uint32_t[]){__VA_ARGS__}, COUNT_OF(((const uint32_t[]){__VA_ARGS__})), count,     \
          has_waits)

TEST(like_passes_are_a_step)
{
    assert_int_equal(JUDGE(2, false, 500).fit, NO_STEP);
    assert_int_equal(JUDGE(3, false, 500).fit, SURE_STEP);
    assert_int_equal(JUDGE(100, false, 500, 500, 500, 500, 502).fit, SURE_STEP); /* with logging */
    assert_int_equal(JUDGE(100, false, 500, 490, 520, 505).fit, ROUGH_STEP);
}

TEST(layers_are_no_step)
{
    assert_int_equal(JUDGE(100, false, 40, 40, 40, 40, 40, 40, 40, 60).fit, NO_STEP);
}

/* With an odd count, the median is the first of the two lengths. */
TEST(half_steps_are_no_step)
{
    for (size_t count = 3; count < 10; count++) {
        assert_int_equal(JUDGE(count, true, 400, 100).fit, NO_STEP);
        assert_int_equal(JUDGE(count, true, 100, 400).fit, NO_STEP);
    }
}

/* Of all values, the median is the one from which the others differ least in sum. */
TEST(evenness_goes_by_the_median_in_any_order)
{
    uint64_t random = 1;

    for (size_t count = LEAST_PASSES; count <= JUDGED_PASSES; count++) {
        uint32_t launches[JUDGED_PASSES], spread = 1U << count % 12;
        double sum = 0, least = INFINITY;

        for (size_t i = 0; i < count; i++) {
            launches[i] = 1 + (uint32_t)(random_next(&random) % spread);
            sum += launches[i];
        }
        for (size_t i = 0; i < count; i++) {
            double differences = 0;

            for (size_t j = 0; j < count; j++)
                differences += fabs((double)launches[j] - launches[i]);
            least = MIN(least, differences);
        }
        assert_true(fabs(judge(launches, count, count, false).evenness - (1 - least / sum)) <
                    1e-12);
    }
}

TEST(waits_make_a_step_of_tokens_but_not_of_a_burst)
{
    struct loop tokens = JUDGE(100, true, 100, 100, 100, 100, 100, 100, 100, 400);
    struct loop requests = JUDGE(10, true, 1100);

    assert_true(loop_beats(&tokens, &requests));
    assert_false(loop_beats(&requests, &tokens));
    assert_false(loop_beats(&tokens, &tokens));
    assert_int_equal(JUDGE(100, true, 1, 1, 1, 1, 1, 1, 1, 1, 1, 500).fit, NO_STEP);
}

TEST(helper_thread_does_not_set_the_step)
{
    struct pass ticks[] = {{NS_PER_MS, 1, false}, {NS_PER_MS, 1, false}, {NS_PER_MS, 1, false}};
    struct loop helper = loop_judge(ticks, COUNT_OF(ticks)), training = JUDGE(10, false, 500);

    assert_true(loop_beats(&training, &helper));
    assert_false(loop_beats(&helper, &training));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(like_passes_are_a_step),
        cmocka_unit_test(layers_are_no_step),
        cmocka_unit_test(half_steps_are_no_step),
        cmocka_unit_test(evenness_goes_by_the_median_in_any_order),
        cmocka_unit_test(waits_make_a_step_of_tokens_but_not_of_a_burst),
        cmocka_unit_test(helper_thread_does_not_set_the_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
