/* Turns a launch's raw frames into a stack of the recording, and has its symbols looked up. */
#pragma once

#include "collector/capture/decode.h"
#include "collector/recorder/dictionary.h"
#include "collector/symbols/symbolizer.h"

struct stacks {
    struct dictionary *dictionary;
    struct symbolizer symbolizer;
    struct table modules;
    struct ids frames;
    VEC(struct process *) frame_owners; /* who pays for each frame's symbols */
};

void stacks_init(struct stacks *stacks, struct dictionary *dictionary);
uint32_t stacks_resolve(struct stacks *stacks, struct process *process, const struct event *launch);

/* A stack that later messages name by its place. The second returns 0 for an unknown place. */
void stacks_take_place(struct stacks *stacks, struct process *process, const struct event *event);
uint32_t stack_of_place(const struct process *process, uint64_t place);

/* Waits for the last symbols, and frees everything. */
void stacks_finish(struct stacks *stacks);
