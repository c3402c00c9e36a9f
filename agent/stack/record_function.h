/*
 * Finds the torch.profiler.record_function ranges that a thread's Python frames are in. A `with`
 * block keeps its manager on the frame's value stack, and a decorator is such a block in a wrapper.
 */
#pragma once

#include "agent/stack/nvtx_range.h"
#include "agent/stack/python.h"
#include "agent/stack/python_objects.h"

enum {
    MAX_RECORD_FUNCTIONS = 16
};

struct known_type {
    uintptr_t type;
    bool is_record_function;
    struct instance_layout layout;
};

struct record_functions {
    struct attribute_name name;
    struct known_type types[64];
    uintptr_t other_exits[64]; /* the `__exit__` functions of other managers */
};

/* Copies their names, innermost first, and returns how many there are. */
unsigned record_functions_find(struct record_functions *cache, struct python_stack *stack,
                               char names[MAX_RECORD_FUNCTIONS][NVTX_NAME_MAX]);
