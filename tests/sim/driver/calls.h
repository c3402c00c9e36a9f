/* What happens round every call into the driver: the count of threads inside, and callbacks. */
#pragma once

#include "tests/sim/driver.h"

#pragma GCC visibility push(hidden)

enum call_kind {
    CALL_EARLY, /* works before cuInit */
    CALL_QUICK,
    CALL_SLOW,   /* this and the rest last sim_hooks.call_ns */
    CALL_GRAPH,  /* races with others of its kind inside CUPTI */
    CALL_LAUNCH, /* its body makes the callbacks, by call_announce and call_conclude */
};

struct call {
    struct sim_call seen; /* by callbacks */
    enum call_kind kind;
    bool is_per_thread, is_graph_call;
    struct call *outer; /* the call whose callback made this one */
};

/* The body of an entry point runs only if call_enter gives 0. call_leave follows in any case. */
int call_enter(struct call *call);
int call_leave(struct call *call, int result);

/* These are about the thread's innermost call. */
void call_announce(const void *parameters, const char *symbol);
int call_conclude(int result);
void call_touches_graphs(void);
bool call_is_per_thread(void);
uint32_t call_correlation_id(void);

/* Reads the settings, and lets calls through. */
void calls_start(void);

/* Meanwhile, every other thread's call waits before it begins. */
void calls_exclude_others(bool excludes);

void notify_resource(uint32_t id);

/* One lock for all that is seldom changed. No callback runs under it. */
void driver_lock(void);
void driver_unlock(void);

#define DECLARE_BODY(name, id, kind, parameters, ...) int do_##name parameters;
SIM_ENTRY_POINTS(DECLARE_BODY, DECLARE_BODY)

#pragma GCC visibility pop
