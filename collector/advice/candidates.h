/* Says which launch a stuck GPU is at, and where the host's threads are meanwhile. */
#pragma once

#include "collector/profile/estimate.h"

/* Whether it is a kernel of NCCL's, or a graph that has one. */
bool is_collective(const struct estimate *estimate, const struct pause *pause,
                   const struct candidate_site *candidate);

/*
 * Indexes of the pause's candidates, the likeliest first: one that has started, then collectives,
 * then those that have never been timed, and else the earliest.
 */
struct ids candidates_in_order(const struct estimate *estimate, const struct pause *pause);

/* The thread that a reader should look at first, or NULL. */
const struct paused_thread *first_thread(const struct profile *profile, const struct pause *pause);

/* "waits for the GPU", "is running" or "is blocked". */
const char *thread_state(const struct paused_thread *thread);

/* These give printable text, which the caller frees. */
char *candidate_name(const struct profile *profile, const struct candidate_site *candidate);
char *describe_candidates(const struct estimate *estimate, const struct pause *pause);
char *describe_host(const struct profile *profile, const struct pause *pause);
