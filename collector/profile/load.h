/* Fills a profile from one file, or from the many files of a job. */
#pragma once

#include "collector/profile/profile.h"

struct input_file {
    char *path; /* "-" is standard input */
    const char
        *directory; /* in which it was found, or NULL. If it cannot be read, it is left out. */
};

struct input_files {
    VEC_FIELDS(struct input_file);
};

/* Both report their own errors. */
int profile_load(struct profile *profile, const char *path);
int profile_load_files(struct profile *profile, const struct input_files *files);
