#include "agent/sources/progress/site_stacks.h"

#include "agent/base/options.h"

/* Stacks may cost this much at once, and then this share of the budget. */
#define CREDIT_NS 50e6
#define BUDGET_SHARE 0.02

RARE void site_stacks_take(struct site_stacks *stacks, struct launching_thread *caller,
                           bool is_first)
{
    uint64_t start_ns = now_ns();
    double credit_ns = is_first ? CREDIT_NS : CREDIT_NS / 2; /* new sites come first */

    pthread_mutex_lock(&stacks->store.lock);
    unsigned collection = stacks->collection;
    bool takes =
        options.stacks && stack_debt_pay(&stacks->debt, start_ns, BUDGET_SHARE) < credit_ns;
    pthread_mutex_unlock(&stacks->store.lock);
    if (!takes && !is_first)
        return;

    struct taken_stack taken = takes ? stack_take(caller) : (struct taken_stack){0};
    pthread_mutex_lock(&stacks->store.lock);
    caller->site->stack =
        takes && collection == stacks->collection ? stack_store_keep(&stacks->store, taken) : NULL;
    caller->site->stack_collection = collection;
    if (takes)
        stack_debt_add(&stacks->debt, start_ns);
    pthread_mutex_unlock(&stacks->store.lock);
}

uint64_t site_stacks_send(struct site_stacks *stacks, const struct site *site)
{
    return site->stack_collection == stacks->collection
               ? stack_store_send(&stacks->store, site->stack)
               : 0;
}

void site_stacks_clear(struct site_stacks *stacks)
{
    pthread_mutex_lock(&stacks->store.lock);
    stacks->collection++;
    stack_store_clear(&stacks->store);
    pthread_mutex_unlock(&stacks->store.lock);
}
