/*
 * How many visits the agent may make of its own choosing. Each takes time from the program, and
 * leaks GPU memory in the driver for good. Worker only.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct allowance {
    uint64_t born_ns;      /* when the agent was loaded, which begins the first day */
    uint64_t leaked_bytes; /* in all */
    uint64_t day, leaked_today, first_visit_today_ns;
    double credit_ns;
    uint64_t credited_ns;
    double timeline_debt_ns; /* paid from what the full credit has no room for */
};

void allowance_init(struct allowance *allowance, uint64_t now);

enum refusal {
    NOT_REFUSED,
    REFUSED_FOR_NOW,   /* the pace, or the overhead budget, is in the way */
    REFUSED_FOR_TODAY, /* the day's leak has been reached */
};

/* `contexts`: how many the process has; each leaks. */
enum refusal allowance_check(struct allowance *allowance, uint64_t now, size_t contexts);

/* For an optional timeline, which is not paced: it is of use only at the moment when it is asked
 * for. */
enum refusal allowance_check_timeline(struct allowance *allowance, uint64_t now, size_t contexts);

/* The timeline has run for `ns` more. */
void allowance_charge_timeline(struct allowance *allowance, uint64_t ns);

/* Visits that a collector asks for are always made, and count too. */
void allowance_charge_leak(struct allowance *allowance, uint64_t now, size_t contexts);
void allowance_charge_time(struct allowance *allowance, double ns);

/* What may have leaked by the end of this day; UINT64_MAX without a bound. */
uint64_t allowance_limit_bytes(struct allowance *allowance, uint64_t now);
