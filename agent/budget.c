#include "agent/budget.h"

#include <math.h>

#include "agent/state.h"
#include "agent/tracing.h"
#include "common/base.h"

/* Costs inside CUPTI and the GPU, which the agent cannot time. Rough figures, from an H100. */
#define CALLBACKS_NS 300.0        /* the two callbacks of one launch */
#define TRACED_LAUNCH_NS 1500.0   /* what tracing adds to an eager launch call */
#define TRACED_NODE_NS 400.0      /* what it adds to a graph's kernel on the GPU */
#define TRACED_NODE_CALL_NS 800.0 /* and to the launch call, which a pick can time */

/* A kernel that waits this long was queued behind others: delaying its launch delays nothing. */
#define QUEUED_NS 200000
#define LEAST_EXPOSURE 0.05

/* So that p99 latency stays as it was, under 1% of replays may be slowed by more than 4%. */
#define HARMLESS_DELAY 0.04
#define RAREST_SHARE 0.004 /* picked, and each pick traces two */

#define DEAREST_EAGER_PICK_NS (300 * NS_PER_US)
#define DEAREST_GRAPH_PICK_NS (20 * NS_PER_MS)

#define COST_MEMORY_PICKS 16.0
#define FIRST_GRAPH_PICKS_PER_SECOND 4.0 /* until a pick has shown what it costs */
#define FIRST_DURATION_NS 10000.0F
#define UNTIMED_BOOST 4.0F

struct allowance allowance = {.untimed_need = UNTIMED_BOOST * FIRST_DURATION_NS};

/* What has been spent since the last tick. */
static struct {
    _Atomic uint64_t ns, picks;
} spent[LAUNCH_KINDS];

/* The share of eager launches that find the GPU waiting for them, as a ratio of fading sums. */
static _Atomic double exposed_weight, total_weight;
static _Atomic float typical_duration = FIRST_DURATION_NS;

static _Atomic uint64_t long_window_nodes;

/* Worker only. */
static double long_window_ns;
static struct {
    double launches, ns;
} graph_pace;
static struct {
    double ns, picks;
} cost[LAUNCH_KINDS];

void budget_charge(enum launch_kind kind, bool picked, uint64_t cost_ns)
{
    /* A first pick can take 50 ms on a cold machine. Pacing by that would stop all others. */
    uint64_t usual_ns = MIN(cost_ns, kind == EAGER ? DEAREST_EAGER_PICK_NS : DEAREST_GRAPH_PICK_NS);

    counter_add(GPUTAP_OVERHEAD_NS, cost_ns - usual_ns);
    spent[kind].ns += usual_ns;
    spent[kind].picks += picked;
    if (kind == EAGER) {
        counter_add(GPUTAP_EAGER_PICKS, 1);
        counter_add(GPUTAP_EAGER_PICK_NS, cost_ns);
    }
}

void budget_charge_graph_kernels(uint64_t count)
{
    if (tracing_has_long_window())
        long_window_nodes += count;
    else
        spent[GRAPH].ns += (uint64_t)((double)count * TRACED_NODE_NS);
}

void budget_note_kernel(double weight, int64_t waited_ns, uint64_t duration_ns)
{
    const double keep = 1 - 1.0 / 256;

    exposed_weight = exposed_weight * keep + (waited_ns < QUEUED_NS ? weight : 0);
    total_weight = total_weight * keep + weight;
    typical_duration = typical_duration + ((float)duration_ns - typical_duration) / 64;
    SET_RELAXED(allowance.untimed_need, UNTIMED_BOOST * typical_duration + 1);
}

/* Books the tick's spending, and returns the recent cost of a pick, or 0 if there was none. */
static double cost_per_pick(enum launch_kind kind)
{
    double picks = (double)atomic_exchange(&spent[kind].picks, 0);
    double ns = (double)atomic_exchange(&spent[kind].ns, 0);
    double fade = exp(-picks / (kind == GRAPH ? COST_MEMORY_PICKS : 8 * COST_MEMORY_PICKS));

    if (kind == EAGER)
        ns += picks * TRACED_LAUNCH_NS;
    counter_add(GPUTAP_OVERHEAD_NS, (uint64_t)ns);
    cost[kind].ns = cost[kind].ns * fade + ns;
    cost[kind].picks = cost[kind].picks * fade + picks;
    return cost[kind].picks > 0 ? cost[kind].ns / cost[kind].picks : 0;
}

double budget_take_long_window_cost(void)
{
    double ns = long_window_ns;

    long_window_ns = 0;
    return ns;
}

/* Picks a second, on all threads together, that leave the slow replays too rare to show. */
static double rare_enough(const struct workload *workload, double pick_ns)
{
    double fade = exp(-to_seconds(workload->ns));

    graph_pace.launches = graph_pace.launches * fade + (double)workload->launches[GRAPH];
    graph_pace.ns = graph_pace.ns * fade + (double)MIN(workload->ns, NS_PER_S);

    double per_ns = graph_pace.launches / graph_pace.ns;
    bool shows = pick_ns / 2 * per_ns / MAX(workload->threads[GRAPH], 1) > HARMLESS_DELAY;
    return shows ? RAREST_SHARE * per_ns * 1e9 : INFINITY;
}

void budget_update(const struct workload *workload)
{
    double ns_per_second = agent.keep_all ? INFINITY : options.budget * 1e9 / 3;
    double exposure = total_weight > 0 ? MAX(exposed_weight / total_weight, LEAST_EXPOSURE) : 1;
    double launches = (double)(workload->launches[EAGER] + workload->launches[GRAPH]);
    double nodes_ns =
        (double)atomic_exchange(&long_window_nodes, 0) * (TRACED_NODE_NS + TRACED_NODE_CALL_NS);
    double launches_ns = tracing_has_long_window() ? launches * TRACED_LAUNCH_NS : 0;

    counter_add(GPUTAP_OVERHEAD_NS, (uint64_t)(launches * CALLBACKS_NS + launches_ns + nodes_ns));
    long_window_ns += launches_ns * exposure + nodes_ns;
    for (enum launch_kind kind = 0; kind < LAUNCH_KINDS; kind++) {
        double ns = cost_per_pick(kind) * (kind == EAGER ? exposure : 1);
        double picks = ns > 0 ? ns_per_second / ns : INFINITY;

        if (kind == GRAPH && isfinite(ns_per_second))
            picks = fmin(picks, rare_enough(workload, ns));
        picks /= MAX(workload->threads[kind], 1);
        if (kind == GRAPH && ns == 0 && isfinite(ns_per_second))
            picks = FIRST_GRAPH_PICKS_PER_SECOND;
        /* While all is traced, a graph costs the same whether it is picked or not. */
        allowance.picks_per_second[kind] =
            kind == GRAPH && tracing_has_long_window() ? INFINITY : picks;
    }
}
