/*
 * Counts launches, and tells collectors. Worker only.
 *
 * While the callbacks fit the budget, every launch is counted. Past that, the eager callbacks are
 * on in random intervals, which give each kernel's share; the total still is exact, since it comes
 * from correlation ids. Graph launches are always counted.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/budget.h"

/* Sleeps, and returns false if it was woken because the process is exiting. */
typedef bool census_sleep(uint64_t ns);

void census_start(void);

/* Lets about `ns` pass, counting for the share of it that the budget allows. */
void census_count_for(uint64_t ns, census_sleep *sleep);

/* Sends the counts since the last call. Returns the share of that time that was counted. */
double census_close_tick(struct workload *workload);
