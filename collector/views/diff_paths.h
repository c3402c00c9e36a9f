/*
 * The call paths of two profiles, side by side, for a differential flame graph. Lines, directories
 * and graphs' numbers change from one version of a program to the next, so frames match without
 * them.
 */
#pragma once

#include "collector/advice/diff.h"
#include "collector/util/json.h"

/* The frames that all paths of one page refer to. All zero is an empty set. */
struct diff_frames {
    struct table strings, table;
};

uint32_t diff_kernel_frame(struct diff_frames *frames, const char *name);

/* Each path is its time before and after, by the diff's measure, then its frames from the
 * outermost. */
void put_diff_paths(struct json *json, struct diff_frames *frames, const struct diff *diff);

/* Frees the frames too. */
void put_diff_frames(struct json *json, struct diff_frames *frames);
