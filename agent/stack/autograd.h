/*
 * What PyTorch's autograd engine is doing on a thread, from libtorch_cpu.so's exported functions.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/stack/unwind.h"

/* What a thread's native frames show. */
struct engine_frames {
    bool has_pytorch;
    bool is_engine_thread; /* the engine started the thread */
    bool is_nested;        /* a node has begun a backward pass of its own */
    size_t inside_node;    /* how many frames run the outermost node; 0 if none runs */
};

/* Worker only. Finds the library if it has been loaded since the last call. */
void autograd_refresh(void);

/* Whether the process has a PyTorch whose nodes cannot be read. */
bool autograd_is_unreadable(void);

struct engine_frames autograd_classify(const struct native_frame *frames, size_t count);

/* Whether the calling thread has the name that the engine gives to its own. */
bool autograd_has_thread_name(void);

/* The number of the newest node that the calling thread has made. False if it is not known. */
bool autograd_newest_node(uint64_t *sequence);

/*
 * Call these two only while the calling thread runs a node. PyTorch's thread-local variables are
 * set up by then, which would otherwise take the loader's lock.
 */
bool autograd_running_node(uint64_t *sequence);
int autograd_running_pass(void); /* a number for each call of the engine, or -1 */
