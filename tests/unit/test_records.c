/* The buffers that hold CUPTI's records, and the names that the records point at. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/cupti/buffers.h"
#include "agent/output/names.h"
#include "common/base.h"
#include "tests/unit/unit.h"

TEST(half_written_buffers_wait_for_a_whole_period_and_then_come_back)
{
    struct buffers buffers = {0};
    size_t size;

    assert_int_equal(buffers_init(&buffers), 0);
    for (int i = 0; i < 3; i++)
        buffers_take_back(&buffers, buffers_lend(&buffers, false, &size), true);
    buffers_age(&buffers, 100 * NS_PER_S);
    buffers_age(&buffers, 104 * NS_PER_S);
    assert_int_equal(buffers.small.in_use, 3);
    buffers_age(&buffers, 105 * NS_PER_S);
    assert_int_equal(buffers.small.in_use + buffers.lent, 0);
    buffers_free(&buffers);
}

TEST(name_of_record_follows_what_is_at_the_address)
{
    size_t page = (size_t)getpagesize(), size = roundup(3 * GPUTAP_NAME_MAX, page);
    char *memory =
        mmap(NULL, size + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const size_t lengths[] = {1, 511, 512, 5000, GPUTAP_NAME_MAX - 1, GPUTAP_NAME_MAX, 40000};
    uint64_t now = 0;

    assert_int_equal(names_init() || mprotect(memory + size, page, PROT_NONE), 0);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        char *text = memory + size - lengths[i] - 1;

        for (size_t first = 'a'; first <= 'b'; first++) {
            for (size_t at = 0; at < lengths[i]; at++)
                text[at] = (char)(first + at % 23);
            names_begin_batch(now += NS_PER_MS);
            assert_non_null(name_of_record(text));
            assert_ptr_equal(name_of_record(text), name_intern(text));
        }
    }
    memory[size - 1] = 'x';
    names_begin_batch(now + NS_PER_MS);
    assert_null(name_of_record(memory + size - 2)); /* it has no end */
    assert_null(name_of_record(memory + size));
    munmap(memory, size + page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(half_written_buffers_wait_for_a_whole_period_and_then_come_back),
        cmocka_unit_test(name_of_record_follows_what_is_at_the_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
