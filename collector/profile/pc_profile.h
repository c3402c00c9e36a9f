/* Each kernel's PC samples, summed by stall reason and by source line or instruction. */
#pragma once

#include "collector/profile/profile.h"
#include "collector/recording/fields.h"

struct stall {
    uint32_t reason; /* a string id */
    double samples;
};

/* A source line, or where there is none, an instruction. */
struct hot_spot {
    uint32_t file, line, offset;
    double samples;
    struct stall top;
    VEC(struct stall) stalls;
};

/* Lists are sorted by samples, most first. */
struct pc_profile {
    uint32_t function; /* a string id */
    double samples;
    VEC(struct stall) stalls;
    VEC(struct hot_spot) spots;
};

struct pc_profiles {
    VEC_FIELDS(struct pc_profile);
};

void pc_profile_read(struct profile *profile, struct fields *fields);

void pc_profiles_compute(struct pc_profiles *pc_profiles, const struct profile *profile);
void pc_profiles_free(struct pc_profiles *pc_profiles);

/* NULL if that kernel has no samples. */
const struct pc_profile *pc_profile_of(const struct pc_profiles *pc_profiles,
                                       const struct profile *profile, const char *kernel);
