/*
 * Reads censuses (see struct gputap_census). It traces backward launches to their forward ones, and
 * gives compiled launches their modules.
 */
#pragma once

#include "collector/profile/profile.h"
#include "collector/recording/fields.h"

/* The key of `census_counts`: launches of one site from one place, in the steps of one anchor. */
struct census_key {
    struct anchor_fields anchor;
    uint32_t stratum;
    uint32_t stack;  /* as a pick would have it */
    uint32_t joined; /* with its forward launch, for a backward one */
};

void census_read(struct profile *profile, struct fields *fields);

/* The capture of this site's graph, ready for a launch's first kernel; or NULL. */
struct capture *capture_begin_launch(struct profile *profile, const struct site_fields *site);

/* The stack with which the launch's next kernel of this name was captured, or 0. */
uint32_t capture_next_stack(struct capture *capture, uint32_t name);
