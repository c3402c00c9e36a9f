/*
 * Takes the stack of every launch in one step, now and then. Picks alone would need minutes to tell
 * the layers of a model apart. The worker asks for a census, and launching threads take it.
 */
#pragma once

#include "agent/sources/census.h"
#include "agent/sources/steps/anchors.h"

enum census_stage {
    CENSUS_RESTING,
    CENSUS_ARMED,   /* it begins with the next step */
    CENSUS_LEAD_IN, /* the step before, whose forward pass a backward launch may belong to */
    CENSUS_TAKING,
    CENSUS_TAKEN,
};

struct step_census {
    _Atomic enum census_stage stage;
    _Atomic uint64_t cost_ns, most_cost_ns; /* of the present step */
    _Atomic uint64_t spent_ns;              /* on the whole census */
    struct stack_store store;
    struct census launches;

    /* Worker only. */
    struct gputap_anchor anchor;
    uint64_t due_ns;
};

/* On the program's threads: a step has ended, and a launch has been made. */
void step_census_turn(struct step_census *census, struct source_context *context);
void step_census_add(struct step_census *census, struct launching_thread *caller);

/*
 * The rest is for the worker. The first drops any census, and asks for one soon if there is a loop.
 */
void step_census_restart(struct step_census *census, struct source_context *context,
                         const struct loop *loop);

/* Call these at each tick. The first sends a finished census, and the second asks for one that is
 * due. */
void step_census_collect(struct step_census *census, struct source_context *context);
void step_census_arm(struct step_census *census, const struct anchor *anchor,
                     const struct loop *loop);
