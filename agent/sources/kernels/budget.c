#include "agent/sources/kernels/budget.h"

#include <math.h>

#include "agent/base/options.h"
#include "agent/base/state.h"
#include "common/base.h"

/* Costs inside CUPTI and the GPU, which the agent cannot time. Rough figures, from an H100. */
#define CALLBACKS_NS 300.0        /* the two callbacks of one launch */
#define TRACED_LAUNCH_NS 1500.0   /* what tracing, or two events, add to an eager launch */
#define TRACED_NODE_NS 400.0      /* what it adds to a graph's kernel on the GPU */
#define TRACED_NODE_CALL_NS 800.0 /* what it adds to a graph's launch call, for each node */

/* The longer a program runs between launches, the colder the wrapper. From an H200's host. */
#define WARM_WRAPPER_NS 50.0
#define COLD_WRAPPER_NS 350.0
#define WRAPPER_SHARE 0.008 /* of the time between two launches */

/* Of the budget, for the picks of each kind. With the front, visits take a share too. */
#define RESIDENT_SHARE (1.0 / 3)
#define FRONT_SHARE 0.2

/* Once a collector has had a first profile, eager picks have a share of what wrappers leave. */
#define FIRST_PROFILE_NS (10 * NS_PER_S)
#define LEAST_ROOM (1.0 / 3)
#define ROOM_MEMORY_SECONDS 2.0

#define LEAST_EXPOSURE 0.05
#define SURELY_BUSY 8 /* sights in a row, after which picks without events count as busy too */

/* So that p99 latency stays as it was, under 1% of replays may be slowed by more than 4%. */
#define HARMLESS_DELAY 0.04
#define RAREST_SHARE 0.004 /* of replays that are picked; each pick traces two */

#define DEAREST_EAGER_PICK_NS (300 * NS_PER_US)
#define DEAREST_GRAPH_PICK_NS (20 * NS_PER_MS)

#define COST_MEMORY_PICKS 16.0
#define FIRST_GRAPH_PICKS_PER_SECOND 4.0 /* until a pick has shown what it costs */
#define FIRST_DURATION_NS 10000.0F
#define UNTIMED_BOOST 4.0F

void budget_init(struct budget *budget)
{
    budget->room = 1;
    budget->typical_duration = FIRST_DURATION_NS;
    budget->untimed_need = UNTIMED_BOOST * FIRST_DURATION_NS;
}

void budget_charge(struct budget *budget, enum launch_kind kind, bool picked, uint64_t cost_ns)
{
    /* A first pick can take 50 ms on a cold machine. Pacing by that would stop all others. */
    uint64_t usual_ns = MIN(cost_ns, kind == EAGER ? DEAREST_EAGER_PICK_NS : DEAREST_GRAPH_PICK_NS);

    counter_add(GPUTAP_OVERHEAD_NS, cost_ns - usual_ns);
    budget->spent[kind].ns += usual_ns;
    budget->spent[kind].picks += picked;
    if (kind == EAGER) {
        counter_add(GPUTAP_EAGER_PICKS, 1);
        counter_add(GPUTAP_EAGER_PICK_NS, cost_ns);
    }
}

void budget_charge_graph_kernels(struct budget *budget, uint64_t count, bool in_long_window)
{
    if (in_long_window)
        budget->long_window_nodes += count;
    else
        budget->spent[GRAPH].ns += (uint64_t)((double)count * TRACED_NODE_NS);
}

void budget_note_kernel(struct budget *budget, double weight, enum stream_sight sight,
                        float duration_ns)
{
    const double keep = 1 - 1.0 / 256;

    if (sight != STREAM_UNSEEN)
        budget->busy_sights = sight == STREAM_BUSY ? MIN(budget->busy_sights + 1, SURELY_BUSY) : 0;

    bool is_exposed = sight != STREAM_BUSY && budget->busy_sights < SURELY_BUSY;
    budget->exposed_weight = budget->exposed_weight * keep + (is_exposed ? weight : 0);
    budget->total_weight = budget->total_weight * keep + weight;
    budget->typical_duration =
        budget->typical_duration + (duration_ns - budget->typical_duration) / 64;
    SET_RELAXED(budget->untimed_need, UNTIMED_BOOST * budget->typical_duration + 1);
}

/* Books the tick's spending, and returns the recent cost of a pick, or 0 if there was none. */
static double cost_per_pick(struct budget *budget, enum launch_kind kind)
{
    double picks = (double)atomic_exchange(&budget->spent[kind].picks, 0);
    double ns = (double)atomic_exchange(&budget->spent[kind].ns, 0);
    double fade = exp(-picks / (kind == GRAPH ? COST_MEMORY_PICKS : 8 * COST_MEMORY_PICKS));

    if (kind == EAGER)
        ns += picks * TRACED_LAUNCH_NS;
    counter_add(GPUTAP_OVERHEAD_NS, (uint64_t)ns);
    budget->cost[kind].ns = budget->cost[kind].ns * fade + ns;
    budget->cost[kind].picks = budget->cost[kind].picks * fade + picks;
    return budget->cost[kind].picks > 0 ? budget->cost[kind].ns / budget->cost[kind].picks : 0;
}

/* Picks a second, on all threads together, that leave the slow replays too rare to show. */
static double rare_enough(struct budget *budget, const struct workload *workload, double pick_ns)
{
    double fade = exp(-to_seconds(workload->ns));

    budget->graph_pace.launches =
        budget->graph_pace.launches * fade + (double)workload->launches[GRAPH];
    budget->graph_pace.ns = budget->graph_pace.ns * fade + (double)MIN(workload->ns, NS_PER_S);

    double per_ns = budget->graph_pace.launches / budget->graph_pace.ns;
    bool shows = pick_ns / 2 * per_ns / MAX(workload->threads[GRAPH], 1) > HARMLESS_DELAY;
    return shows ? RAREST_SHARE * per_ns * 1e9 : INFINITY;
}

static unsigned launching_threads(const struct workload *workload)
{
    return MAX(workload->threads[EAGER], 1);
}

static double wrappers_ns(const struct workload *workload, double launches)
{
    return CLAMP(WRAPPER_SHARE * (double)workload->ns * launching_threads(workload),
                 launches * WARM_WRAPPER_NS, launches * COLD_WRAPPER_NS);
}

/* `counting_ns` is by how much the wrappers have slowed the program's threads in this tick. */
static void update_room(struct budget *budget, const struct workload *workload, double counting_ns)
{
    double budget_ns = options.budget * (double)workload->ns * launching_threads(workload);
    double room = fmax(1 - counting_ns / budget_ns, LEAST_ROOM);

    budget->room =
        room + (budget->room - room) * exp(-to_seconds(workload->ns) / ROOM_MEMORY_SECONDS);
}

double budget_update(struct budget *budget, const struct workload *workload)
{
    double ns_per_second =
        workload->is_unlimited
            ? INFINITY
            : options.budget * 1e9 * (workload->has_callbacks ? RESIDENT_SHARE : FRONT_SHARE);
    double exposure = budget->total_weight > 0
                          ? MAX(budget->exposed_weight / budget->total_weight, LEAST_EXPOSURE)
                          : 1;
    double launches = (double)(workload->launches[EAGER] + workload->launches[GRAPH]);
    double nodes_ns = (double)atomic_exchange(&budget->long_window_nodes, 0) *
                      (TRACED_NODE_NS + TRACED_NODE_CALL_NS);
    double launches_ns = workload->is_all_traced ? launches * TRACED_LAUNCH_NS : 0;
    double counting_ns =
        workload->has_callbacks ? launches * CALLBACKS_NS : wrappers_ns(workload, launches);

    counter_add(GPUTAP_OVERHEAD_NS, (uint64_t)(counting_ns + launches_ns + nodes_ns));
    if (!workload->has_callbacks)
        update_room(budget, workload, counting_ns * exposure);
    for (enum launch_kind kind = 0; kind < LAUNCH_KINDS; kind++) {
        double ns = cost_per_pick(budget, kind) * (kind == EAGER ? exposure : 1);
        double picks = ns > 0 ? ns_per_second / ns : INFINITY;

        if (kind == EAGER && !workload->has_callbacks && workload->collected_ns >= FIRST_PROFILE_NS)
            picks *= budget->room;
        if (kind == GRAPH && isfinite(ns_per_second))
            picks = fmin(picks, rare_enough(budget, workload, ns));
        picks /= MAX(workload->threads[kind], 1);
        if (kind == GRAPH && ns == 0 && isfinite(ns_per_second))
            picks = FIRST_GRAPH_PICKS_PER_SECOND;
        /* While all is traced, a graph costs the same whether it is picked or not. */
        budget->picks_per_second[kind] =
            kind == GRAPH && workload->is_all_traced ? INFINITY : picks;
    }
    return launches_ns * exposure + nodes_ns;
}
