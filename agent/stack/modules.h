/* Names the PyTorch modules that a thread's Python frames are calling. */
#pragma once

#include "agent/stack/module_search.h"
#include "agent/stack/python.h"

enum {
    MAX_MODULE_CALLS = 64,
    MODULE_PATH_MAX = 256,
    MODULE_CLASS_MAX = 64,
};

struct module_call {
    size_t frame; /* the index of its `_call_impl` among the Python frames */
    uintptr_t module;
    size_t path_length, size;
    char text[MODULE_PATH_MAX + 1 + MODULE_CLASS_MAX]; /* path, NUL and class */
};

/* What a search has found of one module, when it was called from another. */
struct known_module {
    uintptr_t module, caller, type;
    uintptr_t ancestor; /* where `link` starts; 0 if the module was not found */
    uint16_t uses_left;
    bool is_under_model; /* the ancestor is not on the stack, but was the outermost module once */
    uint8_t class_length;
    struct module_link link;
    char class_name[MODULE_CLASS_MAX];
};

struct modules {
    size_t count;
    uintptr_t outermost; /* or 0 */
    bool is_trusted;     /* `self` may be read in place wherever frames are */
    struct module_call calls[MAX_MODULE_CALLS]; /* outermost first */
    uint64_t strays[256]; /* pairs of class and caller's class for which a whole search has found
                             nothing */
    struct known_module known[1024][2];
    struct module_search search;
};

/*
 * Fills `calls` from a walk's frames, of which the innermost `in_backward` run in a backward pass.
 */
void modules_find(struct modules *modules, struct python_stack *stack, size_t in_backward);

/* The module that is the first variable of one of these frames, the innermost first; or 0. */
uintptr_t modules_find_argument(struct python_stack *stack, size_t first, size_t count);

/* Forgets the outermost modules that threads have called. */
void modules_init(void);
