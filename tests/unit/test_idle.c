/* The causes of idle time, from host samples. */
#include "collector/advice/idle.h"
#include "collector/profile/reader.h"
#include "collector/recording/writer.h"
#include "tests/unit/unit.h"

/* The recording's stacks. Each is `main` at line 1, which has called another line. */
enum stack_id {
    IN_MAIN = 1,
    AT_ITEM,
    IN_HELPER,
    IN_MODEL,
};

static void put(struct writer *writer, enum record_type type, const uint32_t *words, size_t count)
{
    writer_words(writer, words, count * sizeof *words);
    writer_finish_record(writer, type);
}

#define PUT(writer, type, ...)                                                                     \
    put(writer, type, (const uint32_t[]){__VA_ARGS__}, COUNT_OF(((const uint32_t[]){__VA_ARGS__})))

static void read_stacks(struct profile *profile)
{
    struct writer writer = {.sink = profile_feed, .context = profile};

    profile_init(profile);
    vec_push(&profile->processes, (struct profiled_process){.rank = NO_ID});
    writer_bytes(&writer, "job.py", strlen("job.py"));
    writer_finish_record(&writer, RECORD_STRING);
    for (uint32_t line = 1; line <= 3; line++)
        PUT(&writer, RECORD_FRAME, GPUTAP_FRAME_PYTHON, 1, 1, line);
    PUT(&writer, RECORD_FRAME, GPUTAP_FRAME_MODULE, 1, 1, 0);
    PUT(&writer, RECORD_STACK, 0);
    PUT(&writer, RECORD_STACK, 1, 0);
    PUT(&writer, RECORD_STACK, 2, 0);
    PUT(&writer, RECORD_STACK, 2, 3, 0);
    assert_int_equal(writer_flush(&writer), 0);
    writer_free(&writer);
}

/* The cause of idle time with one stack, given how often the thread was seen to wait where. */
static enum idle_cause cause_of(enum stack_id idle, uint64_t waits_in_main, uint64_t waits_at_item)
{
    struct profile profile = {.filter = &(struct filter){0}};
    struct path waits[] = {{.stack = IN_MAIN, .samples = waits_in_main},
                           {.stack = AT_ITEM, .samples = waits_at_item}};
    struct path path = {.stack = idle, .host_flags = GPUTAP_THREAD_IS_RUNNING, .gpu_ns = 1};
    struct utilization use = {.idle_paths = {&path, 1, 1}, .waiting_paths = {waits, 2, 2}};
    struct idle_causes causes;
    enum idle_cause cause = 0;

    read_stacks(&profile);
    idle_sort(&causes, &profile, &use);
    while (cause < IDLE_ELSEWHERE && !causes.of[cause].ns)
        cause++;
    idle_free(&causes);
    profile_free(&profile);
    return cause;
}

TEST(line_that_waits_is_blamed_for_its_idle_time)
{
    assert_int_equal(cause_of(AT_ITEM, 0, 20), IDLE_AT_WAIT);
    assert_int_equal(cause_of(IN_HELPER, 0, 20), IDLE_ELSEWHERE);
}

TEST(torn_stack_does_not_make_the_whole_program_a_wait)
{
    assert_int_equal(cause_of(IN_HELPER, 1, 0), IDLE_ELSEWHERE);
    assert_int_equal(cause_of(IN_HELPER, 5, 200), IDLE_ELSEWHERE);
    assert_int_equal(cause_of(IN_HELPER, 20, 0), IDLE_AT_WAIT);
    assert_int_equal(cause_of(IN_MODEL, 20, 0), IDLE_LAUNCHING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(line_that_waits_is_blamed_for_its_idle_time),
        cmocka_unit_test(torn_stack_does_not_make_the_whole_program_a_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
