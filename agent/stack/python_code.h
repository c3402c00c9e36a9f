/*
 * What a frame's code object and position tell. In these functions `code` is the object itself or a
 * copy of its first CODE_BYTES, and what it points to is read without faulting.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/stack/line_table.h"

enum code_role {
    ROLE_NONE,
    ROLE_MODULE_CALL, /* torch.nn.Module._call_impl */
    ROLE_BACKWARD,    /* _engine_run_backward, in which a caller of the backward pass waits */
    ROLE_NODE,        /* where the backward pass enters a custom autograd Function */
    ROLE_COMPILED,    /* see common/inductor.h */
};

struct code_place {
    uint32_t line;
    uint16_t locals_count; /* the value stack follows the locals; since 3.11 */
    uint8_t kept_values;   /* at its bottom, which outlast this instruction; since 3.11 */
    uint8_t self_index;    /* among the locals, for ROLE_MODULE_CALL */
    uint8_t role;
};

struct python_frame {
    uintptr_t address;
    const char *code;
    uintptr_t position; /* the last instruction: its address, or in 3.10 its index */
    uintptr_t anchor;   /* an address in the native frame of the interpreter call that runs it */
    uint32_t copy;      /* of the instructions, of which a free-threaded build has one a thread */
    uint8_t blocks;     /* how many `with` and `try` blocks it is in; only in 3.10 */
    struct code_place place;
};

/* The index of the frame's instruction; negative if it has run none, or is outside the code. */
intptr_t code_instruction(const char *code, const struct python_frame *frame);

/* Where the instructions are that the frame runs. */
uintptr_t code_bytecode(const char *code, const struct python_frame *frame);

struct line_reader code_lines(const char *code);
uint32_t code_line(const char *code, intptr_t instruction);

/* All but the line. */
struct code_place code_place(const char *code, const struct python_frame *frame);

/*
 * Whether the frame has begun and not returned. What a frame leaves in memory looks like a frame.
 */
bool code_is_under_way(const char *code, const struct python_frame *frame);
