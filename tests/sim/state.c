/* The simulator's state, for tests in Python. */
#include "tests/sim/runtime.h"

int sim_are_copies_traced(void)
{
    return sim_hooks.traced[CUPTI_KIND_COPY];
}

int sim_leaking_replays(void)
{
    return sim_hooks.leaking_replays;
}

int sim_is_cupti_started(void)
{
    return sim_hooks.is_cupti_started;
}

int sim_cupti_starts(void)
{
    return sim_hooks.cupti_starts;
}

int sim_events_recorded(void)
{
    return sim_hooks.events_recorded;
}
