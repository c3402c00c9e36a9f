/* Threads that make, capture, launch and destroy graphs, copy and launch, all at once. */
#include <inttypes.h>
#include <pthread.h>

#include "common/base.h"
#include "common/hash.h"
#include "tests/sim/lives.h"
#include "tests/sim/runtime.h"

#define CALL_NS (20 * NS_PER_US)

enum {
    MOST_THREADS = 256,
    NODES = 4,
};

struct rival {
    pthread_t thread;
    uint64_t random;
    struct sim_stream stream;
    struct sim_kernel eager, node;
};

static const struct sim_route kernel_route = {211, SIM_CALL_cuLaunchKernel, 0};
static const struct sim_route graph_route = {311, SIM_CALL_cuGraphLaunch, 0};
static uint64_t end_ns;

static void capture(struct rival *rival, struct sim_graph *graph)
{
    REQUIRE(!sim_capture(&rival->stream, true));
    for (int i = 0; i < NODES; i++)
        REQUIRE(!sim_launch(&rival->stream, &rival->node, &kernel_route));
    REQUIRE(!sim_graph_init_captured(graph, &rival->stream));
}

static void use_a_graph(struct rival *rival)
{
    struct sim_kernel *nodes[NODES] = {&rival->node, &rival->node, &rival->node, &rival->node};
    struct sim_graph graph;

    if (random_next(&rival->random) % 2)
        capture(rival, &graph);
    else
        REQUIRE(!sim_graph_init(&graph, nodes, NODES));
    for (uint64_t left = 1 + random_next(&rival->random) % 4; left; left--)
        REQUIRE(!sim_launch_graph(&rival->stream, &graph, &graph_route));
    REQUIRE(!sim_graph_destroy(&graph));
}

static void *compete(void *argument)
{
    struct rival *rival = argument;

    REQUIRE(!sim_stream_init(&rival->stream, 0, rival->random));
    while (now_ns() < end_ns) {
        uint64_t choice = random_next(&rival->random) % 8;

        if (choice < 2)
            use_a_graph(rival);
        else if (choice < 4)
            REQUIRE(!sim_copy(&rival->stream, 1 << 16, choice % 2));
        else if (choice < 7)
            REQUIRE(!sim_launch(&rival->stream, &rival->eager, &kernel_route));
        else
            REQUIRE(!sim_stream_synchronize(&rival->stream));
    }
    REQUIRE(!sim_stream_synchronize(&rival->stream));
    return NULL;
}

static struct sim_kernel kernel_named(const char *name)
{
    return (struct sim_kernel){name, name, {{4, 1, 1}, {128, 1, 1}, 0}, .mean_ns = 10 * NS_PER_US};
}

void be_hostile(double seconds, long thread_count)
{
    static struct rival rivals[MOST_THREADS];
    uint64_t eager = 0, nodes = 0;

    REQUIRE(seconds >= 0 && thread_count > 0 && thread_count <= MOST_THREADS);
    sim_hooks.call_ns = sim_setting("SIM_CALL_NS", CALL_NS);
    end_ns = now_ns() + (uint64_t)(seconds * 1e9);
    for (long i = 0; i < thread_count; i++) {
        rivals[i].random = now_ns();
        rivals[i].eager = kernel_named("eager");
        rivals[i].node = kernel_named("node");
        REQUIRE(!pthread_create(&rivals[i].thread, NULL, compete, &rivals[i]));
    }
    for (long i = 0; i < thread_count; i++) {
        pthread_join(rivals[i].thread, NULL);
        eager += rivals[i].eager.launches;
        nodes += rivals[i].node.launches;
    }
    printf("{\"eager\": %" PRIu64 ", \"node\": %" PRIu64 "}\n", eager, nodes);
}
