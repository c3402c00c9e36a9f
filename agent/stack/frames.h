/* Writes the frames that a walk has found, in their true order, as <gputap/messages.h> has them. */
#pragma once

#include <gputap/messages.h>

#include "agent/stack/collective.h"
#include "agent/stack/modules.h"
#include "agent/stack/python_other.h"
#include "agent/stack/record_function.h"
#include "agent/stack/unwind.h"

enum {
    MAX_NATIVE_FRAMES = 512
};

#define NO_MARKER SIZE_MAX

/* One thread's stack, and the caches with which it was read. */
struct frames {
    size_t native_count;
    struct native_frame native[MAX_NATIVE_FRAMES];
    struct python_stack python;
    struct record_functions record_functions;
    char names[NVTX_MAX_DEPTH][NVTX_NAME_MAX];
    struct modules modules;
    struct python_other other;
};

struct frames_plan {
    uintptr_t handle;     /* the thread's pthread_t, or 0 for the calling thread */
    bool is_all_backward; /* it is one of the engine's threads, and gets no marker here */
    size_t inside_node;   /* native frames before the marker, if no Python frame began the pass */
    const struct collective *collective; /* that the thread is launching, or NULL */
};

/* The index of the outermost Python frame that began a backward pass, or NO_MARKER. */
size_t frames_backward_caller(const struct frames *frames);

/* These return the end of what they wrote. With too little room, the outer frames are left out. */
char *frames_put(struct frames *frames, struct frames_plan plan, char *out, size_t room);
char *frames_put_marker(char *out);
char *frames_put_module(char *out, const char *text, size_t size);
