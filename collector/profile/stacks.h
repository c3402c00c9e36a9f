/*
 * A profile's stacks: those of the recording, and those that are joined from two of them, so that a
 * kernel stands both under what ran it and under the code that it belongs to.
 */
#pragma once

#include "collector/profile/profile.h"
#include "collector/recording/fields.h"

/* `depth` counts from the innermost frame. NULL past the outermost. */
static inline const struct frame *frame_of(const struct profile *profile, uint32_t stack,
                                           uint32_t depth)
{
    const struct stack *frames = &profile->stacks.at[stack];

    return depth < frames->count
               ? &profile->frames.at[profile->stack_frames.at[frames->first + depth]]
               : NULL;
}

#define each_frame(frame, profile, stack)                                                          \
    for (uint32_t depth_ = 0; ((frame) = frame_of(profile, stack, depth_)); depth_++)

bool stack_has_kind(const struct profile *profile, uint32_t stack, uint32_t kind);

/* Whether it is of a function that torch.compile has written. */
bool is_compiled_frame(const struct profile *profile, const struct frame *frame);

/* These read a record. */
void stacks_read_frame(struct profile *profile, struct fields *fields);
void stacks_read_symbol(struct profile *profile, struct fields *fields);
void stacks_read(struct profile *profile, struct fields *fields);

/* The outer frames that the two have in common. */
uint32_t stack_of_both(struct profile *profile, uint32_t stack, uint32_t other);

/* A backward launch's stack, with the lines and modules of its forward launch put into it. */
uint32_t stack_with_forward(struct profile *profile, uint32_t backward, uint32_t forward);

/* A compiled launch's stack, with those of `modules` that it lacks put round its function. */
uint32_t stack_with_modules(struct profile *profile, uint32_t compiled, uint32_t modules);

/* A graph launch's stack, with that of one of the graph's captured launches inside it. */
uint32_t stack_with_capture(struct profile *profile, uint32_t replay, uint32_t captured);
