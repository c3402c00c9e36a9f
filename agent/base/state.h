/* What every thread of the agent shares. */
#pragma once

#include <gputap/messages.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define RELAXED(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define SET_RELAXED(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

/* For what every launch or tensor touches. With little else in .data, that fits one page. */
#define LAUNCH_PATH_DATA __attribute__((section(".data")))

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): counters have their own cache lines
struct agent {
    _Atomic enum gputap_state state;
    atomic_bool forked; /* this process is a child, which has no worker and may hold no lock */
    atomic_uint module_epoch;      /* rises when function handles and name pointers may be reused */
    atomic_bool has_unloaded_code; /* so CUPTI may give a function its handle's old name */
    atomic_bool is_exiting;        /* the worker must not begin anything that takes long */
    atomic_uint shortcut_epoch;    /* rises when a shortcut may be out of date; see shortcut.h */
    atomic_uint beats;             /* of the worker; after each, a launch looks at the clock */

    /* The open session, or NULL. CUPTI's buffer callbacks have no parameter that could carry it. */
    struct cupti_session *_Atomic session;

    /* CUPTI's correlation ids start again in each session. The agent's go on rising. */
    _Atomic uint32_t last_correlation_id;

    uint64_t instance;
    _Alignas(64) _Atomic uint64_t counters[GPUTAP_COUNTERS];
};

extern struct agent agent;

static inline void counter_add(enum gputap_counter counter, uint64_t amount)
{
    atomic_fetch_add_explicit(&agent.counters[counter], amount, memory_order_relaxed);
}

/* Function handles and name pointers may now stand for other kernels. */
static inline void forget_kernel_handles(void)
{
    agent.module_epoch++;
    agent.shortcut_epoch++;
}

/* Fails if a fault came in between, since Off is final. */
static inline bool state_change(enum gputap_state from, enum gputap_state to)
{
    return atomic_compare_exchange_strong(&agent.state, &from, to);
}
