/* An application on the simulated GPU, which can write down the truth about itself. */
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "common/base.h"
#include "common/values.h"
#include "tests/sim/model.h"

#define BUSIEST 0.7 /* kernels shrink if need be, so that a stream keeps up at any launch rate */
#define SHORTEST_SLEEP_NS (100 * NS_PER_US)

static const char usage[] =
    "Usage: simload [OPTION]...\n"
    "Launch kernels on a simulated GPU.\n\n"
    "  --seconds S      how long to run (default 3)\n"
    "  --threads N      launching threads, each with its own stream (default 1)\n"
    "  --eager-rate R   kernel launches a second on each thread, or 0 (default 5000)\n"
    "  --graph-rate R   graph launches a second on each thread, or 0 (default 100)\n"
    "  --graph-nodes K  kernels in the graph (default 63)\n"
    "  --pattern P      steady, or bursty: a whole step at once, then a wait (default steady)\n"
    "  --thread-life S  replace each thread with a new one this often (default never)\n"
    "  --truth FILE     write each kernel's launches and GPU time there, as JSON\n";

static struct {
    double seconds, threads, eager_rate, graph_rate, graph_nodes, thread_life;
    bool bursty;
    const char *truth;
} config = {3, 1, 5000, 100, MODEL_STEP_LAUNCHES, INFINITY, false, NULL};

/* One stream of work. It outlives the threads that take turns at it. */
struct lane {
    pthread_t thread;
    struct model *model;
    struct sim_stream stream;
    struct sim_graph graph;
    uint64_t eager, graphs;
    double until; /* seconds from the start */
};

static uint64_t start_ns;

static __attribute__((noinline)) void launch_eager(struct lane *lane)
{
    /* Mostly the runtime API, with the driver's inside it; sometimes the others. */
    static const struct sim_route routes[] = {
        {211, 307, 0}, {211, 307, 0}, {214, 442, 0}, {430, 652, 0}, {0, 307, 0}};

    sim_launch(&lane->stream, model_kernel(lane->model, lane->eager),
               &routes[lane->eager % COUNT_OF(routes)]);
    lane->eager++;
}

static __attribute__((noinline)) void launch_graph(struct lane *lane)
{
    sim_launch_graph(&lane->stream, &lane->graph, &(struct sim_route){311, 514, 0});
    lane->graphs++;
}

static void *work(void *argument)
{
    struct lane *lane = argument;
    uint64_t burst = config.bursty ? MODEL_STEP_LAUNCHES : 1;
    double now = 0;

    for (uint64_t turn = 0;; turn++) {
        uint64_t burst_start = lane->eager - lane->eager % burst;
        double eager_due = config.eager_rate ? (double)burst_start / config.eager_rate : INFINITY;
        double graph_due = config.graph_rate ? (double)lane->graphs / config.graph_rate : INFINITY;
        double due = MIN(MIN(eager_due, graph_due), lane->until);

        if (due > now || turn % 64 == 0)
            now = to_seconds(now_ns() - start_ns);
        if (due > now)
            sleep_ns(MAX((uint64_t)((due - now) * 1e9), SHORTEST_SLEEP_NS));
        /* A thread that cannot keep up does not run on for long. */
        else if (due >= lane->until || now > config.seconds + 0.25)
            return NULL;
        else if (eager_due <= graph_due)
            launch_eager(lane);
        else
            launch_graph(lane);
    }
}

static void start_thread(pthread_t *thread, void *(*function)(void *), struct lane *lane)
{
    errno = pthread_create(thread, NULL, function, lane);
    if (errno)
        err(1, "cannot start a thread");
}

static void *run_lane(void *argument)
{
    struct lane *lane = argument;

    while (lane->until + config.thread_life < config.seconds) {
        pthread_t thread;
        lane->until += config.thread_life;
        start_thread(&thread, work, lane);
        pthread_join(thread, NULL);
    }
    lane->until = config.seconds;
    work(lane);
    sim_stream_synchronize(&lane->stream);
    return NULL;
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);

    if (!memory)
        err(1, "calloc");
    return memory;
}

static void prepare(struct lane *lane, struct model *model, uint64_t seed)
{
    uint32_t node_count = (uint32_t)config.graph_nodes;
    struct sim_kernel **nodes = allocate(node_count, sizeof(struct sim_kernel *));
    double busy = (config.eager_rate + config.graph_rate * node_count) * model_mean_ns() * 1e-9;

    lane->model = model;
    model_init(model, busy > BUSIEST ? BUSIEST / busy : 1);
    for (uint32_t i = 0; i < node_count; i++)
        nodes[i] = model_kernel(model, i);
    sim_graph_init(&lane->graph, nodes, node_count);
    free(nodes);
    sim_stream_init(&lane->stream, 0, seed);
}

static const char *parse_count(const char *text, double *count)
{
    const char *why = parse_number(text, count);

    if (!why && (*count < 1 || *count > 1e6 || *count != floor(*count)))
        return "expected a whole number from 1 to 1000000";
    return why;
}

static const char *parse_option(int letter, const char *value)
{
    switch (letter) {
    case 's':
        return parse_duration(value, &config.seconds);
    case 't':
        return parse_count(value, &config.threads);
    case 'e':
        return parse_number(value, &config.eager_rate);
    case 'g':
        return parse_number(value, &config.graph_rate);
    case 'n':
        return parse_count(value, &config.graph_nodes);
    case 'l':
        return parse_duration(value, &config.thread_life)
                   ?: config.thread_life ? NULL
                                         : "it must be above 0";
    case 'p':
        config.bursty = value_is(value, "bursty");
        return config.bursty || value_is(value, "steady") ? NULL : "expected steady or bursty";
    default:
        config.truth = value;
        return NULL;
    }
}

static void parse_arguments(int argc, char **argv)
{
    static const struct option options[] = {
        {"seconds", 1, NULL, 's'},     {"threads", 1, NULL, 't'},
        {"eager-rate", 1, NULL, 'e'},  {"graph-rate", 1, NULL, 'g'},
        {"graph-nodes", 1, NULL, 'n'}, {"thread-life", 1, NULL, 'l'},
        {"pattern", 1, NULL, 'p'},     {"truth", 1, NULL, 'o'},
        {"help", 0, NULL, 'h'},        {0}};
    int letter, index = 0;

    while ((letter = getopt_long(argc, argv, "h", options, &index)) != -1) {
        if (letter == 'h' || letter == '?') {
            fputs(usage, letter == 'h' ? stdout : stderr);
            exit(letter == 'h' ? 0 : 2);
        }
        const char *why = parse_option(letter, optarg);
        if (why)
            errx(2, "--%s \"%s\": %s", options[index].name, optarg, why);
    }
    if (optind < argc)
        errx(2, "unexpected argument \"%s\"", argv[optind]);
}

int main(int argc, char **argv)
{
    parse_arguments(argc, argv);

    size_t count = (size_t)config.threads;
    struct lane *lanes = allocate(count, sizeof *lanes);
    struct model *models = allocate(count, sizeof *models);
    FILE *truth = config.truth ? fopen(config.truth, "we") : NULL;
    uint64_t eager = 0, graphs = 0;

    if (config.truth && !truth)
        err(1, "%s", config.truth);
    sim_init();
    for (size_t i = 0; i < count; i++)
        prepare(&lanes[i], &models[i], now_ns() + i);
    start_ns = now_ns();
    for (size_t i = 0; i < count; i++)
        start_thread(&lanes[i].thread, run_lane, &lanes[i]);
    for (size_t i = 0; i < count; i++) {
        pthread_join(lanes[i].thread, NULL);
        sim_stream_destroy(&lanes[i].stream);
        eager += lanes[i].eager;
        graphs += lanes[i].graphs;
    }

    if (truth) {
        model_write_truth(truth, models, count);
        if (fclose(truth))
            err(1, "%s", config.truth);
    }
    fprintf(stderr,
            "simload: %" PRIu64 " eager and %" PRIu64 " graph launches on a simulated GPU\n", eager,
            graphs);
    free(models);
    free(lanes);
    return 0;
}
