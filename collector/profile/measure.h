/* Adds samples and launch counts to a profile's sums. */
#pragma once

#include "collector/profile/profile.h"
#include "collector/recording/fields.h"

struct timed_launch {
    uint32_t stratum, stack;
    uint64_t time_ns;
    double weight;
    double ns; /* of all its kernels; needed only where there may be a tally */
    enum gputap_timing timing;
    double shared_error; /* as a fraction */
    bool is_whole_graph;
    struct capture *capture; /* of its graph, or NULL; measure_begin sets it */
};

/* Adds one launch in three steps. Leave the others out if the first returns false. */
bool measure_begin(struct profile *profile, struct timed_launch *launch);
void measure_kernel(struct profile *profile, const struct timed_launch *launch, uint32_t variant,
                    uint64_t ns);
void measure_end(struct profile *profile, const struct timed_launch *launch);

/* At the recording's end: gives a time to each kernel that a visit traced but nobody picked. */
void measure_unpicked_kernels(struct profile *profile);

/* These read a record. */
void measure_sample(struct profile *profile, struct fields *fields);
void measure_tick(struct profile *profile, struct fields *fields);
