/* host [FILTER]... LIFE: runs until SIGTERM. A life that main does not list is a wait. */
#include "tests/inject/host.h"

#include <link.h>
#include <pthread.h>
#include <seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "tests/sim/runtime.h"

enum {
    STACK_BYTES = 1 << 16,
    STALLING_BYTES = 123457, /* as in allocator.c */
};

atomic_bool is_stopping;

void announce(void)
{
    REQUIRE(write(STDOUT_FILENO, "ready\n", 6) == 6);
}

static void stop(int signal_number)
{
    (void)signal_number;
    is_stopping = true;
}

static void rest(void)
{
    announce();
    while (!is_stopping)
        pause();
}

static void rest_in_handler(int signal_number)
{
    (void)signal_number;
    rest();
}

static void handler(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = rest_in_handler}, NULL);
    raise(SIGUSR1);
}

static int rest_in_callback(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)object;
    (void)size;
    (void)unused;
    rest();
    return 1;
}

static void loader(void)
{
    dl_iterate_phdr(rest_in_callback, NULL);
}

static void coroutine(void)
{
    static char stack[STACK_BYTES];
    ucontext_t outer, inner;

    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, rest, 0);
    swapcontext(&outer, &inner);
}

static void leave(int signal_number)
{
    (void)signal_number;
    _exit(0);
}

static void libc(void)
{
    pthread_spinlock_t lock;

    signal(SIGTERM, leave);
    pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_lock(&lock);
    announce();
    pthread_spin_lock(&lock);
}

static void allocator(void)
{
    signal(SIGTERM, leave);

    void *volatile memory = malloc(STALLING_BYTES);
    free(memory);
}

/* "kill=CALL" and "deny=CALL" allow every other call. */
static void add_filter(const char *setting)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    uint32_t action = *setting == 'k' ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_ERRNO(EPERM);
    int call = seccomp_syscall_resolve_name(strchr(setting, '=') + 1);

    REQUIRE(!seccomp_rule_add(filter, action, call, 0) && !seccomp_load(filter));
    seccomp_release(filter);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*live)(void);
    } lives[] = {{"spin", spin_with_every_register_set},
                 {"storm", storm},
                 {"busy-storm", busy_storm},
                 {"handler", handler},
                 {"loader", loader},
                 {"coroutine", coroutine},
                 {"libc", libc},
                 {"allocator", allocator}};

    REQUIRE(argc > 1);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = stop}, NULL);
    sim_init();
    for (int i = 1; i < argc - 1; i++)
        add_filter(argv[i]);
    for (size_t i = 0; i < COUNT_OF(lives); i++) {
        if (strcmp(argv[argc - 1], lives[i].name) == 0) {
            lives[i].live();
            return 0;
        }
    }
    wait_in(argv[argc - 1]);
    return 0;
}
