/* Which metrics are sampled on a chip, and the configuration that counts them all in one pass. */
#pragma once

#include "collector/hardware/counter_sample.h"
#include "collector/hardware/pm_library.h"

enum {
    MOST_METRICS = COUNTED_FIGURES + 1
};

struct pm_plan {
    void *host;
    const char *names[MOST_METRICS];
    size_t count;
    struct cupti_image configuration;
};

/* It needs no GPU. `availability` says which counters the GPU gives; NULL stands for all. */
bool pm_plan_make(struct pm_plan *plan, struct pm_library *pm, const char *chip,
                  const uint8_t *availability);
void pm_plan_free(struct pm_plan *plan, struct pm_library *pm);

/* Turns the metrics' values into figures. Returns false if one of them makes no sense. */
bool pm_plan_figures(const struct pm_plan *plan, const double *values,
                     uint16_t figures[static COUNTED_FIGURES]);
