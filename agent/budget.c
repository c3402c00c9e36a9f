#include "agent/budget.h"

#include <math.h>

#include "agent/state.h"
#include "agent/tracing.h"
#include "common/base.h"

/* Costs inside CUPTI and the GPU, which the agent cannot time. Rough figures, from an H100. */
#define CALLBACKS_NS 300.0      /* the two callbacks of one launch */
#define TRACED_LAUNCH_NS 1500.0 /* what tracing adds to an eager launch call */
#define TRACED_NODE_NS 400.0    /* what it adds to a graph's kernel on the GPU */

/* A kernel that waits this long was queued behind others: delaying its launch delays nothing. */
#define QUEUED_NS 200000
#define LEAST_EXPOSURE 0.05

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

/* Worker only. */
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

void budget_update(const struct workload *workload)
{
    double ns_per_second = agent.keep_all ? INFINITY : options.budget * 1e9 / 3;
    double exposure = total_weight > 0 ? MAX(exposed_weight / total_weight, LEAST_EXPOSURE) : 1;
    bool continuous = tracing_is_continuous();

    counter_add(GPUTAP_OVERHEAD_NS,
                (uint64_t)((CALLBACKS_NS + (continuous ? TRACED_LAUNCH_NS : 0)) *
                           (double)(workload->launches[EAGER] + workload->launches[GRAPH])));
    for (enum launch_kind kind = 0; kind < LAUNCH_KINDS; kind++) {
        double ns = cost_per_pick(kind) * (kind == EAGER ? exposure : 1);
        double picks = ns > 0 ? ns_per_second / ns / MAX(workload->threads[kind], 1) : INFINITY;
        if (kind == GRAPH && ns == 0 && isfinite(ns_per_second))
            picks = FIRST_GRAPH_PICKS_PER_SECOND;
        /* Under continuous tracing, a graph costs the same whether it is picked or not. */
        allowance.picks_per_second[kind] = kind == GRAPH && continuous ? INFINITY : picks;
    }
}
