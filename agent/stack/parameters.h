/*
 * Finds the PyTorch module that holds a compiled kernel's parameters. That means reading a whole
 * model, so only the worker does it, while the program runs on.
 */
#pragma once

#include "agent/stack/compiled.h"

enum {
    DEEPEST_MODULE = 16,
    MODULE_FRAMES_BYTES =
        DEEPEST_MODULE * (sizeof(struct gputap_frame) + MODULE_PATH_MAX + 1 + MODULE_CLASS_MAX),
};

/* The models that have been read. All zero at first. Models change, so free it after each use. */
struct parameters {
    struct parameter_index *index;
};

/*
 * Writes frames for the innermost module that holds all of the call's parameters, and for its
 * ancestors. Returns their size, which is 0 if the call has no parameter.
 */
size_t parameters_put_modules(struct parameters *parameters, const struct compiled_call *call,
                              const char *kernel, char out[static MODULE_FRAMES_BYTES]);

void parameters_free(struct parameters *parameters);
