/* Everything that is worked out from two profiles, and that the views of `gputap diff` show. */
#pragma once

#include "collector/advice/report.h"
#include "collector/profile/compare.h"

/* Each array has BEFORE, then AFTER. It points into itself, and so must not be copied. */
struct diff {
    const char *titles[2];
    struct profile profiles[2];
    struct report reports[2];
    struct side sides[2];
    struct comparison comparison;
};

/* Then load the profiles. The titles' texts and the filters must outlive the diff. */
void diff_init(struct diff *diff, const char *const titles[static 2],
               const struct filter filters[static 2]);
void diff_free(struct diff *diff);

/* `measure` is that of --by. Returns false if it is BY_STEP, and a side has no loop. */
bool diff_compute(struct diff *diff, struct optional measure);

static inline bool diff_has_steps(const struct diff *diff)
{
    return diff->sides[0].steps > 0 && diff->sides[1].steps > 0;
}
