/*
 * Prints the processor time of an operator on the simulator, in nanoseconds: a tensor of BYTES is
 * allocated, a kernel is launched, and the tensor is freed. Usage: allocation_path BYTES. The
 * figure is the median of the rounds.
 */
#include <stdio.h>
#include <stdlib.h>

#include "common/base.h"
#include "tests/sim/runtime.h"

enum {
    ROUNDS = 301,
    OPERATORS = 20000,
};

int cache_allocate(uint64_t bytes);
void cache_free(int tensor);

static int compare(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

int main(int argc, char **argv)
{
    static const struct sim_route route = {211, SIM_CALL_cuLaunchKernel, 0};
    static struct sim_kernel kernel = {"add", "add", {{1, 1, 1}, {128, 1, 1}, 0}, .mean_ns = 10};
    static double rounds[ROUNDS];
    uint64_t bytes = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;

    sim_init();
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

        for (int i = 0; i < OPERATORS; i++) {
            int tensor = bytes ? cache_allocate(bytes) : 0;

            sim_launch(NULL, &kernel, &route);
            if (tensor)
                cache_free(tensor);
        }
        rounds[round] = (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / OPERATORS;
        sim_stream_synchronize(NULL);
    }
    qsort(rounds, ROUNDS, sizeof *rounds, compare);
    printf("%.1f\n", rounds[ROUNDS / 2]);
    return 0;
}
