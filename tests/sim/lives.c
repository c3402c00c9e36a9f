/* Programs that do to a guest library what real ones do. The first argument names one. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "common/base.h"
#include "tests/sim/lives.h"
#include "tests/sim/runtime.h"

enum {
    OWN_STATUS = 42
};

static void launch(const char *name, int count)
{
    struct sim_kernel kernel = {.name = name, .symbol = name, .mean_ns = 100};
    struct sim_stream stream;

    sim_stream_init(&stream, 0, 1);
    while (count--)
        sim_launch(&stream, &kernel, &(struct sim_route){211, 307, 0});
    sim_stream_synchronize(&stream);
    sim_stream_destroy(&stream);
}

static void *launch_for_ever(void *unused)
{
    for (;;)
        launch("busy", 100);
    return unused;
}

static pthread_t start_launching(void)
{
    pthread_t thread;

    REQUIRE(pthread_create(&thread, NULL, launch_for_ever, NULL) == 0);
    return thread;
}

static void exit_while_launching(void)
{
    for (int i = 0; i < 4; i++)
        pthread_detach(start_launching());
    sleep_ns(300 * NS_PER_MS);
}

static void forks(void)
{
    pthread_detach(start_launching());
    for (int i = 0; i < 30; i++) {
        int status;

        launch("parent", 1);
        if (fork() == 0) {
            if (i % 2)
                execlp("true", "true", NULL);
            launch("child", 10);
            exit(0);
        }
        REQUIRE(wait(&status) > 0 && status == 0);
    }
}

static void cancels(void)
{
    for (int i = 0; i < 50; i++) {
        pthread_t thread = start_launching();
        sleep_ns(2 * NS_PER_MS);
        pthread_cancel(thread);
        pthread_join(thread, NULL);
    }
    launch("after", 10);
}

static void closes_library(void)
{
    void *agent = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);

    launch("before", 10);
    REQUIRE(agent && dlclose(agent) == 0 && dlclose(agent) == 0);
    sleep_ns(250 * NS_PER_MS);
    launch("after", 10);
}

static void exits_at_once(void)
{
    launch("before", 10);
    sleep_ns(600 * NS_PER_MS);
    _exit(OWN_STATUS);
}

/* Blocked only now, so any thread of the agent's that took the signal would end the program. */
static void waits_for_signals(void)
{
    sigset_t wanted;
    int got;

    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    for (int i = 0; i < 20; i++) {
        launch("kernel", 1);
        kill(getpid(), SIGUSR1);
        sleep_ns(NS_PER_MS);
        REQUIRE(sigwait(&wanted, &got) == 0);
    }
}

static void checks_its_state(void)
{
    struct sigaction action;
    sigset_t mask;

    for (int i = 0; i < 300; i++) {
        errno = EDOM;
        launch("kernel", 1);
        REQUIRE(errno == EDOM);
        sleep_ns(NS_PER_MS);
    }
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    REQUIRE(sigisemptyset(&mask));
    REQUIRE(!sigaction(SIGPIPE, NULL, &action) && action.sa_handler == SIG_DFL);
    REQUIRE(dlerror() == NULL);
    REQUIRE(dup(STDERR_FILENO) == STDERR_FILENO + 1); /* the agent holds no descriptor */
}

static void in_fibre(void)
{
    launch("kernel", 10);
}

static void uses_a_fibre(void)
{
    static char stack[1 << 18];
    static ucontext_t fibre, back;

    getcontext(&fibre);
    fibre.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fibre.uc_link = &back;
    makecontext(&fibre, in_fibre, 0);
    swapcontext(&back, &fibre);
}

static __attribute__((noinline)) int descend(int depth) // NOLINT(misc-no-recursion)
{
    volatile int left = depth;

    if (depth)
        descend(depth - 1);
    else
        launch("kernel", 1);
    return left;
}

static void recurses(void)
{
    descend(2000);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*live)(void);
    } lives[] = {{"exit-while-launching", exit_while_launching},
                 {"forks", forks},
                 {"cancels", cancels},
                 {"dlclose", closes_library},
                 {"_exit", exits_at_once},
                 {"sigwait", waits_for_signals},
                 {"state", checks_its_state},
                 {"fibre", uses_a_fibre},
                 {"recursion", recurses},
                 {"init-only", NULL}};

    if (argc == 4 && strcmp(argv[1], "hostile") == 0) {
        sim_init();
        be_hostile(strtod(argv[2], NULL), strtol(argv[3], NULL, 10));
        return OWN_STATUS;
    }
    for (size_t i = 0; argc == 2 && i < COUNT_OF(lives); i++) {
        if (strcmp(argv[1], lives[i].name) != 0)
            continue;
        sim_init();
        if (lives[i].live)
            lives[i].live();
        return OWN_STATUS;
    }
    return 2;
}
