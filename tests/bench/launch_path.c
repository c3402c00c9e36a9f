/*
 * Prints the CPU time that the agent's two callbacks take for a launch that is not picked, in
 * nanoseconds: launch_path THREADS. It runs on the simulator, under a collector. The first figure
 * is the mean. The second is from each thread's fastest round, since a shared core runs at half
 * speed.
 */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base.h"
#include "tests/sim/model.h"

enum {
    LAUNCH_KERNEL = 307,
    ROUNDS = 2000,
    STEPS = 50,
    MOST_THREADS = 256
};

struct result {
    double mean_ns, least_ns;
};

static double time_round(struct model *model)
{
    static const int succeeded;
    struct cupti_kernel_parameters parameters[MODEL_STEP_LAUNCHES];
    struct cupti_call calls[MODEL_STEP_LAUNCHES];
    cupti_callback *callback = sim_hooks.callback;

    for (size_t i = 0; i < MODEL_STEP_LAUNCHES; i++) {
        const struct sim_kernel *kernel = model_kernel(model, i);
        parameters[i] =
            (struct cupti_kernel_parameters){(void *)kernel->name, kernel->geometry, NULL};
        calls[i] = (struct cupti_call){
            .parameters = &parameters[i], .result = &succeeded, .symbol = kernel->symbol};
    }

    uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (__u32 step = 0; step < STEPS; step++) {
        for (struct cupti_call *call = calls; call < calls + MODEL_STEP_LAUNCHES; call++) {
            call->site = CUPTI_ENTER;
            callback(NULL, CUPTI_DRIVER, LAUNCH_KERNEL, call);
            call->site = CUPTI_EXIT;
            callback(NULL, CUPTI_DRIVER, LAUNCH_KERNEL, call);
        }
    }
    return (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / STEPS / MODEL_STEP_LAUNCHES;
}

static void *work(void *argument)
{
    struct result *result = argument;
    struct model model;

    model_init(&model, 1);
    result->least_ns = time_round(&model);
    for (int round = 0; round < ROUNDS; round++) {
        double ns = time_round(&model);

        result->mean_ns += ns / ROUNDS;
        result->least_ns = MIN(result->least_ns, ns);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    pthread_t threads[MOST_THREADS];
    struct result each[MOST_THREADS] = {0}, all = {0};

    sim_init();
    if (count < 1 || count > MOST_THREADS || !sim_hooks.callback)
        errx(2, "usage: gputap record -- launch_path THREADS");
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, work, &each[i]))
            errx(1, "cannot start a thread");
    for (long i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        all.mean_ns += each[i].mean_ns / (double)count;
        all.least_ns += each[i].least_ns / (double)count;
    }
    printf("%.1f %.1f\n", all.mean_ns, all.least_ns);
    return 0;
}
