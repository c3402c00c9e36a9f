/*
 * Finds the tensors that the calling thread's line of a compiled function gives to its kernel.
 * Compiled code calls no modules, so the parameters among those are what tells a kernel's layer.
 */
#pragma once

#include "agent/stack/frames.h"

enum {
    MAX_KERNEL_TENSORS = 24
};

struct compiled_call {
    uintptr_t model; /* the module to look for parameters in */
    size_t count;    /* 0 if there are too many */
    uintptr_t storages[MAX_KERNEL_TENSORS];
};

/* The function runs from top to bottom, so each launch reads on from the one before. */
struct compiled_reader {
    const char *code;
    intptr_t instruction;
    bool has_sought_argument;
    uintptr_t argument; /* a module that one of its callers was given, or 0 */
    struct line_reader lines;
    uint32_t line;
    size_t count; /* of the variables that the line has loaded so far; it may exceed the room */
    uint32_t variables[MAX_KERNEL_TENSORS];
};

/* Call just after the thread has taken its own stack. False if it is in no compiled function, or no
 * model is known. */
bool compiled_find_call(struct compiled_reader *reader, struct frames *frames, bool is_backward,
                        struct compiled_call *call);

/*
 * The address of a tensor's c10::StorageImpl, which its views share. It is only for comparing: any
 * other object gives 0 or an address that is no storage's.
 */
uintptr_t tensor_storage(uintptr_t tensor);
