/* The sandbox, the reading of probes in it, tasks that do not end, and shelves. */
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/symbols/inspector.h"
#include "collector/util/helper.h"
#include "collector/util/sandbox.h"
#include "collector/util/shelf.h"
#include "collector/util/task.h"
#include "tests/unit/unit.h"

static bool is_denied(long result)
{
    return result == -1 && errno == EACCES;
}

/* Each of these calls is harmless, and would work or fail in another way outside the sandbox. */
static void try_calls(void)
{
    if (!sandbox_enter())
        return;

    bool denied[] = {
        is_denied(open("/dev/null", O_RDONLY)),
        is_denied(syscall(SYS_openat2, AT_FDCWD, NULL, NULL, 0)),
        is_denied(socket(AF_UNIX, SOCK_STREAM, 0)),
        is_denied(syscall(SYS_execve, NULL, NULL, NULL)),
        is_denied(syscall(SYS_io_uring_setup, 0, NULL)),
        is_denied(kill(0, 0)),
        is_denied(fcntl(HELPER_SOCKET, F_GETOWN_EX, &(struct f_owner_ex){0})),
    };
    packet_send(HELPER_SOCKET, denied, sizeof denied, -1, 0);
}

HELPER_MAIN("try-calls", try_calls)

TEST(the_sandbox_denies_what_it_does_not_list)
{
    struct helper helper = {0};
    bool denied[16];

    assert_int_equal(helper_start(&helper, "try-calls"), 0);
    assert_int_equal(helper_await(&helper, denied, sizeof denied, NULL, NO_TIME_LIMIT), 7);
    for (int i = 0; i < 7; i++)
        assert_true(denied[i]);
    helper_kill(&helper, 0);
}

/* A note as <sys/sdt.h> writes it, but with the arguments given as text. */
#define DECLARE_PROBE(name, arguments)                                                             \
    __asm__ volatile("1: nop\n"                                                                    \
                     ".pushsection .note.stapsdt, \"\", \"note\"\n"                                \
                     ".balign 4\n"                                                                 \
                     ".4byte 8, 3f - 2f, 3\n"                                                      \
                     ".asciz \"stapsdt\"\n"                                                        \
                     "2: .8byte 1b, 0, 0\n"                                                        \
                     ".asciz \"test\", \"" name "\", \"" arguments "\"\n"                          \
                     "3: .balign 4\n"                                                              \
                     ".popsection")

static const struct probe_site *find_site(const struct probed_file *file, const char *name)
{
    vec_each (site, &file->sites)
        if (strcmp(site->name, name) == 0)
            return site;
    abort();
}

static void assert_argument(const struct probe_site *site, int index, struct probe_argument wanted)
{
    assert_memory_equal(&site->spec.arguments[index], &wanted, sizeof wanted);
}

TEST(arguments_of_probes_are_found_in_each_kind_of_place)
{
#if defined(__x86_64__)
    const __u16 first = offsetof(struct user_regs_struct, r9);
    const __u16 stack = offsetof(struct user_regs_struct, rsp);
    DECLARE_PROBE("plain", "-4@%r9d 8@-16(%rsp) 1@(%r9) -2@$-5");
#else
    const __u16 first = 9 * sizeof(uint64_t), stack = offsetof(struct user_regs_struct, sp);
    DECLARE_PROBE("plain", "-4@x9 8@[sp, -16] 1@[x9] -2@-5");
#endif
    DECLARE_PROBE("indexed", "8@8(%rax,%rbx,4)");
    DECLARE_PROBE("odd_size", "3@%rax");
    int self = open("/proc/self/exe", O_RDONLY);
    struct probed_file file;

    assert_int_equal(inspect_probes_of(self, &file), 0);

    struct probe_site site = *find_site(&file, "plain");
    assert_true(site.has_spec && site.spec.count == 4);
    assert_argument(&site, 0, (struct probe_argument){0, IN_REGISTER, first, true, 32});
    assert_argument(&site, 1, (struct probe_argument){-16, IN_MEMORY, stack, false, 0});
    assert_argument(&site, 2, (struct probe_argument){0, IN_MEMORY, first, false, 56});
    assert_argument(&site, 3, (struct probe_argument){-5, IN_CONSTANT, 0, true, 48});
    assert_false(find_site(&file, "indexed")->has_spec || find_site(&file, "odd_size")->has_spec);
    site.spec.arguments[0].register_offset = sizeof(struct user_regs_struct);
    assert_false(probe_site_is_sound(&site));
    probed_file_free(&file);
    close(self);
}

static sem_t may_end;

static void wait_for_leave(struct task *task)
{
    (void)task;
    sem_wait(&may_end);
}

static void do_nothing(struct task *task)
{
    (void)task;
}

/* Returns the task's error, or 1 if it was left behind. */
static int run_for(pid_t pid, void (*work)(struct task *task))
{
    struct task *task = allocate(1, sizeof *task);

    task->work = work;
    task_start_for(task, pid);
    while (work == do_nothing && !task_is_done(task))
        sleep_ns(NS_PER_MS);
    if (!task_wait_briefly(task, pid))
        return 1;

    int error = task->error;
    task_drop(task);
    return error;
}

TEST(a_stuck_task_shuts_out_only_its_own_process_and_only_until_it_ends)
{
    sem_init(&may_end, 0, 0);
    assert_int_equal(run_for(7, wait_for_leave), 1);
    assert_int_equal(run_for(7, do_nothing), -ETIMEDOUT);
    assert_int_equal(run_for(8, do_nothing), 0);
    sem_post(&may_end);
    for (int tries = 0; run_for(7, do_nothing); tries++) {
        assert_true(tries < 6000);
        sleep_ns(10 * NS_PER_MS);
    }
}

/* A pipe stands for a probe, since its other end shows when the last reference has gone. */
TEST(a_shelf_keeps_the_last_reference_until_a_starting_helper_has_let_go)
{
    struct shelf shelf = shelf_open();
    int ends[2];
    char byte;

    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);

    pid_t helper = fork();
    if (!helper) {
        sleep_ns(100 * NS_PER_MS);
        _exit(0);
    }
    shelf_put(&shelf, ends[1]);
    close(ends[1]);

    int outlet = shelf_seal(&shelf, 60000);
    assert_int_equal(read(ends[0], &byte, 1), -1);
    shelf_drop_one(outlet);
    assert_int_equal(read(ends[0], &byte, 1), 0);
    assert_int_equal(waitpid(helper, NULL, 0), helper);
    close(outlet);
    close(ends[0]);
    shelf_close(&shelf);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sandbox_denies_what_it_does_not_list),
        cmocka_unit_test(arguments_of_probes_are_found_in_each_kind_of_place),
        cmocka_unit_test(a_stuck_task_shuts_out_only_its_own_process_and_only_until_it_ends),
        cmocka_unit_test(a_shelf_keeps_the_last_reference_until_a_starting_helper_has_let_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
