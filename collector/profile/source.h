/* The one line of a stack that a user would want to look at. */
#pragma once

#include "collector/profile/profile.h"

/* Whether a source file is the user's, and not of an installed package or of CUDA. */
bool is_own_file(const char *path);

/* The innermost frame with a line, outside installed packages and CUDA's stubs; else all zero. */
struct symbol source_of(const struct profile *profile, uint32_t stack);

/* A number that stands for this frame's file and line. */
static inline uint64_t line_key(const struct frame *frame)
{
    return (uint64_t)frame->fields.file << 32 | frame->fields.position;
}

/*
 * That of the innermost Python frame, or 0. A generator expression has a frame of its own, on the
 * line of the statement that holds it.
 */
uint64_t python_line_of(const struct profile *profile, uint32_t stack);

/* The name of the stack's innermost NVTX range, as a string id, or 0. */
uint32_t range_of(const struct profile *profile, uint32_t stack);

/* "function (file:line)", or "" if there is no line. The caller frees it. */
char *source_label(const struct profile *profile, struct symbol source);

/* For a stack that has no line, its innermost range: as the function and file of line 0. */
struct symbol source_or_range(const struct profile *profile, uint32_t stack);
