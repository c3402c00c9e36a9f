/* Finds how far two ranks' clocks are apart, from the ends of their collectives. */
#pragma once

#include "collector/profile/job.h"

/* One process's runs in one communicator, in the order of their ends. It is never empty. */
struct run_list {
    VEC_FIELDS(struct collective_run *);
    uint32_t process;
};

/*
 * Sets `ahead_ns` to what the member's times are greater by than the reference's; `expected_ns` is
 * what the hosts' own clocks make that. Returns false if the two did not run the same collectives.
 */
bool clocks_compare(const struct run_list *reference, const struct run_list *member,
                    int64_t expected_ns, int64_t *ahead_ns);
