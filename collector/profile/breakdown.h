/* The GPU's time in a framework's terms: by module, operator, range and phase of a step. */
#pragma once

#include "collector/profile/estimate.h"

enum phase {
    PHASE_FORWARD, /* inside a module */
    PHASE_BACKWARD,
    PHASE_OPTIMIZER,
    PHASE_COMMUNICATION,
    PHASE_OTHER,
    PHASES
};

extern const char *const phase_names[PHASES];

/*
 * A module's time includes its children's. The outermost has an empty path, and only its own time.
 */
struct module_row {
    const char *path, *class_name;
    double forward_ns, backward_ns;
    uint32_t group; /* in a split profile */
};

struct named_row {
    char *name;
    double launches, gpu_ns;
    uint32_t group;
};

struct named_rows {
    VEC_FIELDS(struct named_row);
};

/* Lists are sorted by GPU time, largest first. It points into the profile, which must stay. */
struct breakdown {
    VEC(struct module_row) modules;
    struct named_rows operators; /* each kernel counts for the innermost one */
    struct named_rows ranges;    /* and for each range that it is in */

    /*
     * GPU time that has a line of the user's own code, and that which lacks a module for a reason.
     */
    double own_line_ns;
    double guessed_ns, unjoined_ns, uncaptured_ns;
    double unplaced_ns; /* of compiled kernels whose modules no parameter tells */
};

void breakdown_compute(struct breakdown *breakdown, const struct estimate *estimate);
void breakdown_free(struct breakdown *breakdown);

enum phase phase_of(const struct profile *profile, const struct path *path);
bool is_nccl(const struct profile *profile, uint32_t variant);
