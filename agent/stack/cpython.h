/* The CPython of this process: its layout, and those of its functions that need no GIL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "agent/stack/python_layouts.h"

struct cpython {
    const struct layout *layout; /* NULL if there is no CPython, or one that is not understood */
    const struct details *details;
    void *(*this_thread)(void);
    int (*is_finalizing)(void);
    int (*line_at)(const void *code, int offset);
    void *(*main_interpreter)(void);
    void *(*first_thread)(void *interpreter);
    uintptr_t code_type, string_type, cell_type, method_type;
    bool is_present;
};

/* Constant after python_init. */
extern struct cpython cpython;

void python_init(void);

/* Whether the process has a CPython whose frames cannot be read. */
bool python_is_unreadable(void);

static inline bool python_can_be_read(void)
{
    return cpython.layout && !cpython.is_finalizing();
}

static inline uintptr_t word_at(const char *memory, int offset)
{
    uintptr_t word;
    memcpy(&word, memory + offset, sizeof word);
    return word;
}

/* `object` is one that is sure to be readable, or a copy of its start. */
static inline uintptr_t field_of(const char *object, int offset)
{
    return word_at(object, (int)cpython.layout->header + offset);
}
