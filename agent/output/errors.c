#include "agent/output/errors.h"

#include "agent/base/problems.h"
#include "agent/output/probes.h"

void errors_announce(unsigned listeners)
{
    static unsigned listeners_before, announced; /* one bit a problem */

    if (listeners > listeners_before)
        announced = 0;
    listeners_before = listeners;
    for (unsigned index = 0; listeners && index < MAX_PROBLEMS; index++) {
        const struct problem *problem = problem_at(index);

        if (problem && !(announced & 1U << index)) {
            probe_error(problem->code, problem->message, problem->component);
            announced |= 1U << index;
        }
    }
}
