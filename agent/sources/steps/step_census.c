#include "agent/sources/steps/step_census.h"

#include "agent/base/options.h"
#include "common/base.h"

#define STACK_NS 15e3 /* a guess, for the first census */
#define BUDGET_SHARE 0.05
#define SOONEST_AGAIN_NS (30 * NS_PER_S)

/* A census is given up once it has added both this time and this share to a step. */
#define MOST_COST_NS 40e6
#define MOST_COST_SHARE 0.3

static void watch_all(struct source_context *context, bool on)
{
    context->watches_all_launches = on;
    agent.shortcut_epoch++;
}

void step_census_turn(struct step_census *census, struct source_context *context)
{
    enum census_stage from = RELAXED(census->stage), to = from + 1;

    if (from == CENSUS_RESTING || from == CENSUS_TAKEN)
        return;
    if (from == CENSUS_ARMED && !RELAXED(context->has_backward_pass))
        to = CENSUS_TAKING;
    census->cost_ns = 0;
    if (atomic_compare_exchange_strong(&census->stage, &from, to))
        watch_all(context, to != CENSUS_TAKEN);
}

void step_census_add(struct step_census *census, struct launching_thread *caller)
{
    enum census_stage stage = RELAXED(census->stage);

    if ((stage != CENSUS_LEAD_IN && stage != CENSUS_TAKING) ||
        census->cost_ns > census->most_cost_ns ||
        (stage == CENSUS_LEAD_IN && caller->owner.is_autograd))
        return;

    uint64_t start_ns = now_ns();
    census_add(&census->store, &census->launches, caller, caller->site->key, caller->site->name,
               stage == CENSUS_LEAD_IN ? GPUTAP_IS_LEAD_IN : 0);

    uint64_t ns = now_ns() - start_ns;
    counter_add(GPUTAP_OVERHEAD_NS, ns);
    census->spent_ns += ns;
    if (atomic_fetch_add(&census->cost_ns, ns) + ns > RELAXED(census->most_cost_ns)) {
        pthread_mutex_lock(&census->store.lock);
        census->launches.is_spoilt = true;
        pthread_mutex_unlock(&census->store.lock);
    }
}

static void empty(struct step_census *census)
{
    pthread_mutex_lock(&census->store.lock);
    stack_store_clear(&census->store);
    census->launches = (struct census){0};
    pthread_mutex_unlock(&census->store.lock);
}

void step_census_restart(struct step_census *census, struct source_context *context,
                         const struct loop *loop)
{
    if (atomic_exchange(&census->stage, CENSUS_RESTING) != CENSUS_RESTING)
        watch_all(context, false);
    empty(census);
    census->due_ns = loop ? now_ns() + (uint64_t)(loop->mean_ns * loop->launches_per_ns * STACK_NS /
                                                  (2 * options.budget))
                          : UINT64_MAX;
}

/* A loop may end in the middle of a census, which would then watch every launch for ever. */
void step_census_collect(struct step_census *census, struct source_context *context)
{
    enum census_stage stage = census->stage;
    bool is_given_up =
        stage > CENSUS_ARMED && RELAXED(census->cost_ns) > RELAXED(census->most_cost_ns);
    uint64_t paid_ns = (uint64_t)((double)census->spent_ns / (BUDGET_SHARE * options.budget));

    if (stage != CENSUS_TAKEN && !is_given_up)
        return;
    if (!is_given_up) {
        struct parameters parameters = {0};

        census_send(&census->store, &census->launches, census->anchor, &context->trails,
                    &parameters);
        parameters_free(&parameters);
    }
    step_census_restart(census, context, NULL);
    census->due_ns = now_ns() + MAX(paid_ns, SOONEST_AGAIN_NS);
}

void step_census_arm(struct step_census *census, const struct anchor *anchor,
                     const struct loop *loop)
{
    if (census->stage != CENSUS_RESTING || now_ns() < census->due_ns || !options.stacks)
        return;
    empty(census); /* of a launch that was being added as the last one ended */
    census->anchor = anchor->what;
    census->cost_ns = census->spent_ns = 0;
    census->most_cost_ns = (uint64_t)MAX(MOST_COST_NS, MOST_COST_SHARE * loop->mean_ns);
    census->stage = CENSUS_ARMED;
}
