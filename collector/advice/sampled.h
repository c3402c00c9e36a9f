/* The findings of a recording without a timeline, from its estimates and its host samples. */
#pragma once

#include "collector/advice/host.h"

enum {
    SAMPLED_FINDINGS = 4
};

/* Fills in one of each kind. One without a gain is none. */
void judge_samples(struct finding found[static SAMPLED_FINDINGS], const struct estimate *estimate,
                   const struct utilization *use);
