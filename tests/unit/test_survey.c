/* The look through /proc, which here finds this process. */
#include <sys/mman.h>
#include <unistd.h>

#include "collector/capture/survey.h"
#include "tests/unit/unit.h"

enum {
    PAGE = 4096,
    LONG_SETTLED = 1000
};

/* A survey whose number leaves a settled sighting of this process as it is. */
static struct survey *survey_after(const struct table *before)
{
    struct survey *survey = survey_new(before, -1, 1 - (unsigned)getpid());

    task_start(&survey->task);
    while (!task_is_done(&survey->task))
        usleep(1000);
    return survey;
}

static bool offers_this_process(const struct survey *survey)
{
    vec_each (candidate, &survey->candidates)
        if (candidate->identity.pid == getpid())
            return true;
    return false;
}

TEST(process_that_execed_since_its_sighting_is_no_candidate_until_it_is_sighted_again)
{
    int file = memfd_create("libgputap.so", MFD_CLOEXEC);
    void *agent = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    struct survey *first = survey_after(&(struct table){0});

    assert_true(offers_this_process(first));

    struct sighting *sighting = find_sighting(&first->processes, getpid());
    sighting->identity.image++;
    sighting->is_passed_over = false;
    sighting->same_scans = LONG_SETTLED;
    struct survey *stale = survey_after(&first->processes);
    assert_false(offers_this_process(stale));

    find_sighting(&stale->processes, getpid())->same_scans = 0;
    struct survey *fresh = survey_after(&stale->processes);
    assert_true(offers_this_process(fresh));

    task_drop(&first->task);
    task_drop(&stale->task);
    task_drop(&fresh->task);
    munmap(agent, PAGE);
    close(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            process_that_execed_since_its_sighting_is_no_candidate_until_it_is_sighted_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
