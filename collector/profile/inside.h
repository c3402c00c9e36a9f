/* What PC samples say about the inside of each kernel: why its warps wait, and where. */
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
struct inside {
    uint32_t function; /* a string id */
    double samples;
    VEC(struct stall) stalls;
    VEC(struct hot_spot) spots;
};

struct insides {
    VEC_FIELDS(struct inside);
};

void inside_read(struct profile *profile, struct fields *fields);

void insides_compute(struct insides *insides, const struct profile *profile);
void insides_free(struct insides *insides);

/* NULL if that kernel has no samples. */
const struct inside *inside_of(const struct insides *insides, const struct profile *profile,
                               const char *kernel);
