/*
 * Threads that allocate from one arena, load a library, print, start threads, send signals and
 * launch, all at once.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "common/hash.h"
#include "tests/inject/host.h"
#include "tests/sim/runtime.h"

enum {
    BLOCKS = 64,
    LARGEST_BLOCK = 8192, /* most are too large for a thread's cache, and so take the lock */
    OWN_ERRNO = 4242,
};

static atomic_ulong signals_sent, signals_taken;

static void allocate_blocks(void)
{
    uint8_t *blocks[BLOCKS];
    size_t sizes[BLOCKS];
    uint64_t random = now_ns();

    for (int i = 0; i < BLOCKS; i++) {
        sizes[i] = 1 + random_next(&random) % LARGEST_BLOCK;
        REQUIRE(blocks[i] = malloc(sizes[i]));
        memset(blocks[i], i, sizes[i]);
    }
    for (int i = 0; i < BLOCKS; i++) {
        REQUIRE(blocks[i][0] == i && blocks[i][sizes[i] - 1] == i);
        free(blocks[i]);
    }
}

static void load_library(void)
{
    void *library = dlopen("libsimplugin.so", RTLD_NOW);

    REQUIRE(library && dlsym(library, "plugin_launch") && !dlclose(library));
}

static void print(void)
{
    FILE *file = fopen("/dev/null", "we");

    REQUIRE(file && fprintf(file, "%f\n", 0.1) > 0 && !fflush(NULL) && !fclose(file));
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void start_thread(void)
{
    pthread_t thread;

    REQUIRE(!pthread_create(&thread, NULL, do_nothing, NULL) && !pthread_join(thread, NULL));
}

static void take_signal(int signal_number)
{
    (void)signal_number;
    signals_taken++;
}

static void send_signal(void)
{
    if (signals_sent == signals_taken && !sigqueue(getpid(), SIGRTMIN, (union sigval){0}))
        signals_sent++;
}

static void launch(void)
{
    static struct sim_kernel kernel = {.name = "storm", .symbol = "storm", .mean_ns = 1000};

    REQUIRE(!sim_launch(NULL, &kernel, &(struct sim_route){211, SIM_CALL_cuLaunchKernel, 0}));
    for (uint64_t until_ns = now_ns() + 100 * NS_PER_US; now_ns() < until_ns;)
        allocate_blocks();
}

/* Between its turns, a thread does a little arithmetic whose result it knows. */
static void *repeat(void *work)
{
    while (!is_stopping) {
        volatile double half = 0.5;
        double sum = 0;

        ((void (*)(void))work)();
        errno = OWN_ERRNO;
        for (int i = 0; i < 1000; i++)
            sum += half;
        REQUIRE(sum == 500 && *(volatile int *)&errno == OWN_ERRNO);
    }
    return NULL;
}

static void rage(bool joins_threads)
{
    void (*const works[])(void) = {allocate_blocks, load_library,
                                   print,           send_signal,
                                   launch,          joins_threads ? start_thread : load_library};
    pthread_t threads[COUNT_OF(works)];

    mallopt(M_ARENA_MAX, 1);
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = take_signal, .sa_flags = SA_RESTART},
              NULL);
    /* The injector tries threads in the order of their starts, so that differs from run to run. */
    for (size_t i = 0, first = (size_t)getpid(); i < COUNT_OF(works); i++)
        REQUIRE(!pthread_create(&threads[i], NULL, repeat, works[(first + i) % COUNT_OF(works)]));
    announce();
    repeat(allocate_blocks);
    for (size_t i = 0; i < COUNT_OF(works); i++)
        pthread_join(threads[i], NULL);
    sleep_ns(1); /* the last signal comes on the way back from this */
    REQUIRE(signals_taken == signals_sent);
}

void storm(void)
{
    rage(true);
}

void busy_storm(void)
{
    rage(false);
}
