/*
 * A graph's shape is a hash of its size and of some of its kernels, so that graphs which are made
 * anew for each step can be known as alike. Lock-free; any thread.
 */
#pragma once

#include <stdint.h>

/* On the thread that has just made or updated `executable` from `graph`. */
void graph_shape_note(const void *executable, void *graph);

/* 0 if it is not known. */
uint32_t graph_shape_of(const void *executable);

/* For when graphs may have been made unseen. */
void graph_shapes_forget_all(void);
