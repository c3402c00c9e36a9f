/*
 * The ranks, pods, hosts and programs that both sides of a diff have, and to which its page can be
 * narrowed. A PID is not among them, since it differs from run to run.
 */
#pragma once

#include "collector/commands/inputs.h"

struct diff_part {
    const char *label, *value; /* as "rank" and "3" */
    struct {
        struct input_files files; /* those that have its processes */
        char *process;            /* what picks them out there, as --process would */
    } sides[2];
};

struct diff_parts {
    VEC_FIELDS(struct diff_part);
    const char *too_many; /* a label that is left out for its many values, or NULL */
};

/*
 * Each profile must have been read from its inputs, and the parts point into both. There are none
 * if
 * --process has been given, or if an input is a pipe, which cannot be read again.
 */
void diff_parts_find(struct diff_parts *parts, const struct inputs inputs[static 2],
                     const struct profile profiles[static 2]);
void diff_parts_free(struct diff_parts *parts);
