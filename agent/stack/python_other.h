/*
 * Reads the CPython frames of a thread that runs on meanwhile. Its frames and their code may be
 * freed at any moment, so nothing is read in place.
 */
#pragma once

#include "agent/stack/python.h"
#include "agent/stack/python_objects.h"

/* All that is needed of one position in one code object. */
struct known_code {
    const char *code;
    uintptr_t position;
    uint64_t identity; /* tells it from a later code object at the same address */
    struct code_place place;
    bool is_under_way;
    uint16_t size;
    char names[2 * PYTHON_TEXT_MAX + 1];
};

struct python_other {
    struct python_frame earlier[MAX_PYTHON_FRAMES];
    struct known_code codes[512];
};

/* A PyThreadState, and the pthread_t of its thread. */
struct python_thread {
    uintptr_t state, handle;
    unsigned number;
};

/* Steps through the main interpreter's threads, from all zero. Returns false after the last. */
bool python_next_thread(struct python_thread *thread);

/* The state of the thread with this pthread_t, which is likely to be `hint`; or 0. */
uintptr_t python_find_thread(uintptr_t handle, uintptr_t hint);

/* Fills `stack` with those of the thread's frames that stood still while they were read. */
void python_walk_other(struct python_other *other, struct python_stack *stack, uintptr_t thread);

/* A quicker walk, for a search: frames may be torn, and their places out of date. */
void python_glance(struct python_other *other, struct python_stack *stack, uintptr_t thread);

/* Writes function, NUL and file of a frame from python_walk_other, and returns their end. */
char *python_put_other_names(struct python_other *other, char *out,
                             const struct python_frame *frame);
