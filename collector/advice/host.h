/* The findings that blame the host for an idle GPU, from a timeline's gaps or from host samples. */
#pragma once

#include "collector/advice/finding.h"
#include "collector/advice/idle.h"

/* These begin a finding of their kind. */
struct finding input_pipeline_finding(void);
struct finding host_bound_finding(void);
struct finding over_synchronization_finding(void);
struct finding launch_bound_finding(const struct profile *profile, uint32_t process);

/*
 * Fill in the two findings that a timeline's gaps in the program's own code can give. One without a
 * gain is none. Host samples, if there are enough, say where that code is.
 */
void judge_host_gaps(struct finding found[static 2], const struct profile *profile,
                     const struct concurrency *gpu, const struct utilization *use);

/* Whether a group has enough samples to name a line by. */
bool is_well_sampled(const struct idle_group *group);

/* Sets the finding's culprit, and returns a sentence or two on where the thread was. */
char *blame_lines(struct finding *finding, const struct profile *profile,
                  const struct idle_group *group, bool looks_inside);
