/* The metrics of `record --counters`, against NVIDIA's own CUPTI, which needs no GPU for that. */
#include <dlfcn.h>
#include <math.h>
#include <string.h>

#include "collector/hardware/pm_plan.h"
#include "common/cupti_find.h"
#include "tests/unit/unit.h"

static bool load_real(const char *path, void *context)
{
    struct pm_library *pm = context;

    return pm_load(pm, path) && !dlsym(pm->handle, "simulatedCupti");
}

TEST(each_chip_counts_them_in_one_pass)
{
    static const char *const chips[] = {"GA100", "GA102", "AD102", "GH100", "GB100", "GB202"};
    static struct pm_library pm;
    struct pm_plan plan = {0};

#ifdef SANITIZED /* CUPTI loads libraries with RTLD_DEEPBIND, which sanitizers refuse */
    skip();
#endif
    if (!cupti_find(13, load_real, &pm))
        skip();
    for (size_t i = 0; i < COUNT_OF(chips); i++) {
        assert_true(pm_plan_make(&plan, &pm, chips[i], NULL));
        assert_true(plan.configuration.size > 0);
        assert_int_equal(plan.count, strcmp(chips[i], "GB202") ? MOST_METRICS : COUNTED_FIGURES);
        pm_plan_free(&plan, &pm);
    }
    assert_false(pm_plan_make(&plan, &pm, "TU104", NULL));
    assert_non_null(strstr(pm.problem, "a TU104, cannot sample"));
}

TEST(wild_values_are_refused)
{
    const struct pm_plan plan = {.count = MOST_METRICS};
    uint16_t figures[COUNTED_FIGURES];

    assert_true(pm_plan_figures(&plan, (double[]){103, 50, 0, 40, 70}, figures));
    assert_memory_equal(figures, ((uint16_t[]){1000, 500, 0, 700}), sizeof figures);
    assert_false(pm_plan_figures(&plan, (double[]){90, NAN, 0, 0, 0}, figures));
    assert_false(pm_plan_figures(&plan, (double[]){90, 0, 900, 0, 0}, figures));
    assert_false(pm_plan_figures(&plan, (double[]){90, 0, 0, -1, 0}, figures));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_chip_counts_them_in_one_pass),
        cmocka_unit_test(wild_values_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
