/* Finds the files that a command's operands name. */
#pragma once

#include "collector/profile/load.h"

/* What one report is made from. */
struct inputs {
    struct input_files files;
    char *title; /* the operands, as they could be typed again; of many, the first and a count */
};

/*
 * A directory stands for its recordings or, if it has none, its traces. That of `serve --store`
 * stands for its newest recording. Reports its own errors. Free `inputs` in any case.
 */
int inputs_find(struct inputs *inputs, char *const *operands, size_t count);
void inputs_free(struct inputs *inputs);

bool inputs_include(const struct inputs *inputs, const char *path);
