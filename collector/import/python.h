/* Makes frames of the texts by which a trace names Python code. */
#pragma once

#include "collector/import/catalog.h"

/* A frame of "file.py(12): function". Any other text, such as a built-in's, is a native one. */
uint32_t python_frame_named(struct catalog *catalog, const char *name);

/* The chain of an old trace's "Call stack": such texts between semicolons, the innermost first. */
uint32_t python_chain_listed(struct catalog *catalog, const char *list);

/* "Linear_3" for "nn.Module: Linear_3"; NULL for any other Python code. */
const char *python_module_in(const char *name);

/* `outer` is the frame of the module that has called this one, or NO_ID. */
uint32_t python_module_frame(struct catalog *catalog, const char *instance, uint32_t outer);
