/* Decides whether some ranks of a job hold up the rest. docs/ranks.md gives the rules. */
#pragma once

#include "collector/timeline/ranks.h"

enum verdict {
    VERDICT_INDEPENDENT, /* no collective was seen */
    VERDICT_BALANCED,
    VERDICT_WANDERING,
    VERDICT_UNSURE, /* a rank looks late, but the recording is too short to say */
    VERDICT_STRAGGLER,
    VERDICTS
};

extern const char *const verdict_names[VERDICTS];

/* Figures are shares of the time. */
struct lateness {
    enum verdict verdict;
    struct ids
        late;    /* places among the ranks, the latest first; if unsure, the one that looks late */
    double by;   /* how much later than a typical rank that first one comes */
    double gain; /* what the job would save if all of them were like the rest */
    double waiting;        /* of a typical rank, for the last one */
    size_t steps, last_in; /* from timelines: the steps compared, and those in which it came last */
    bool is_brief;         /* those are too few to be sure that it is always this rank */
};

void lateness_judge(struct lateness *lateness, const struct ranks *ranks);

bool is_late(const struct lateness *lateness, size_t place);
