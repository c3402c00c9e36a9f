/* What simload launches: the steps of a small, made-up transformer. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#include "tests/sim/runtime.h"

enum {
    MODEL_OPERATIONS = 13,
    MODEL_LAYERS = 6,
    MODEL_LAYER_LAUNCHES = 10,
    MODEL_STEP_LAUNCHES = MODEL_LAYERS * MODEL_LAYER_LAUNCHES + 3,
};

/* One thread's kernels, with its share of the truth. */
struct model {
    struct sim_kernel kernels[MODEL_OPERATIONS];
};

double model_mean_ns(void);
void model_init(struct model *model, double time_scale);

/* The kernel of the launch with this number, counted from the start of the first step. */
struct sim_kernel *model_kernel(struct model *model, uint64_t launch);

void model_write_truth(FILE *out, const struct model *models, size_t count);
