/* Writing a request's parameters into a mailbox, here one in this process. */
#include <fcntl.h>
#include <unistd.h>

#include "collector/capture/mailbox.h"
#include "tests/unit/unit.h"

TEST(only_the_right_mailbox_is_written_and_never_past_its_end)
{
    static struct gputap_mailbox mailbox = {.instance = 7, .parameters = "an earlier request\n"};
    char text[sizeof mailbox.parameters] = "";
    uint64_t address = (uintptr_t)&mailbox;
    int memory = open("/proc/self/mem", O_RDWR | O_CLOEXEC);

    memset(text, 'x', sizeof text - 1);
    assert_int_equal(mailbox_write(memory, address, 8, "a=1"), -ESTALE);
    assert_int_equal(mailbox_write(memory, 8, 7, "a=1"), -EFAULT);
    assert_int_equal(mailbox_write(memory, UINT64_MAX, 7, "a=1"), -EFAULT);
    assert_int_equal(mailbox_write(memory, address, 7, text), -E2BIG);
    assert_string_equal(mailbox.parameters, "an earlier request\n");

    assert_int_equal(mailbox_write(memory, address, 7, text + 1), 0);
    assert_int_equal(mailbox_write(memory, address, 7, "a=1 b=2"), 0);
    assert_string_equal(mailbox.parameters, "a=1 b=2\n");
    assert_int_equal(mailbox.instance, 7);
    close(memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_right_mailbox_is_written_and_never_past_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
