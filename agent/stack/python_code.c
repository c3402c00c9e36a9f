#include "agent/stack/python_code.h"

#include "agent/base/memory.h"
#include "agent/stack/cpython.h"
#include "agent/stack/line_table.h"
#include "agent/stack/python_objects.h"
#include "common/base.h"

enum {
    LONGEST_TABLE = 1 << 20,
    MOST_CELLS = 32,
};

static const struct {
    enum code_role role;
    const char *function, *file;
} roles[] = {
    {ROLE_MODULE_CALL, "_call_impl", "torch/nn/modules/module.py"},
    {ROLE_BACKWARD, "_engine_run_backward", "torch/autograd/graph.py"},
    {ROLE_NODE, "apply", "torch/autograd/function.py"},
    {ROLE_NODE, "apply_boxed", "torch/autograd/function.py"},
};

struct bytes {
    const void *start;
    size_t size;
};

static struct bytes bytes_of(const char *code, int offset)
{
    uintptr_t object = field_of(code, offset), size = peek_field(object, OBJECT_LENGTH);

    return (struct bytes){(const void *)(object + cpython.layout->header + BYTES_CONTENTS),
                          MIN(size, LONGEST_TABLE)};
}

/* Another thread may replace the array of copies, but not a thread's own copy. */
static uintptr_t instructions_of(const struct python_frame *frame)
{
    uintptr_t fields = (uintptr_t)frame->code + cpython.layout->header;

    if (!frame->copy)
        return fields + (uintptr_t)cpython.layout->code_instructions;
    return peek_word(peek_word(fields + CODE_COPIES) + (frame->copy + 1UL) * sizeof(uintptr_t));
}

intptr_t code_instruction(const char *code, const struct python_frame *frame)
{
    if (cpython.layout->code_instructions == NONE)
        return (int32_t)frame->position;

    intptr_t index = (intptr_t)(frame->position - instructions_of(frame)) / INSTRUCTION_BYTES;
    return index < (intptr_t)field_of(code, OBJECT_LENGTH) ? index : -1;
}

uint32_t code_line(const char *code, intptr_t instruction)
{
    uint32_t first = (uint32_t)field_of(code, cpython.details->code_first_line);

    if (instruction < 0)
        return first;

    struct bytes table = bytes_of(code, cpython.details->code_line_table);
    return (cpython.layout->minor == 10 ? line_table_find_310 : line_table_find)(
        table.start, table.size, first, (size_t)instruction);
}

static enum code_role role_of(const char *code)
{
    char function[PYTHON_TEXT_MAX + 1], file[PYTHON_TEXT_MAX + 1];

    *string_put(function, field_of(code, cpython.layout->code_name), PYTHON_TEXT_MAX, true) = '\0';

    const char *dot = strrchr(function, '.'); /* since 3.11 the name has the class before it */
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (strcmp(dot ? dot + 1 : function, roles[i].function) != 0)
            continue;

        char *end =
            string_put(file, field_of(code, cpython.layout->code_file), PYTHON_TEXT_MAX, true);
        size_t length = strlen(roles[i].file);

        if ((size_t)(end - file) >= length && memcmp(end - length, roles[i].file, length) == 0)
            return roles[i].role;
    }
    return ROLE_NONE;
}

/* 3.10 moves an argument that an inner function uses to a cell after the locals. */
static uint8_t first_argument_310(const char *code, size_t locals_count)
{
    uintptr_t arguments[MOST_CELLS],
        cells = peek_field(field_of(code, CODE_CELL_NAMES), OBJECT_LENGTH);
    size_t size = peek(arguments, (const void *)field_of(code, CODE_CELL_ARGUMENTS),
                       MIN(cells, MOST_CELLS) * sizeof arguments[0]);

    for (size_t i = 0; i < size / sizeof arguments[0]; i++)
        if (arguments[i] == 0)
            return (uint8_t)(locals_count + i);
    return 0;
}

struct code_place code_place(const char *code, const struct python_frame *frame)
{
    uint32_t locals_count = (uint32_t)field_of(code, cpython.details->code_locals_count);
    struct code_place place = {.role = (uint8_t)role_of(code),
                               .locals_count = (uint16_t)locals_count};
    intptr_t instruction = code_instruction(code, frame);

    if (cpython.layout->minor == 10) {
        if (place.role == ROLE_MODULE_CALL)
            place.self_index = first_argument_310(code, locals_count);
    } else if (instruction >= 0 && locals_count <= UINT16_MAX) {
        struct bytes table = bytes_of(code, CODE_EXCEPTION_TABLE);
        uint32_t depth = exception_table_depth(table.start, table.size, (size_t)instruction);

        place.kept_values = (uint8_t)MIN(depth, UINT8_MAX);
    }
    return place;
}

bool code_is_under_way(const char *code, const struct python_frame *frame)
{
    intptr_t instruction = code_instruction(code, frame);
    uintptr_t address = frame->position;
    uint8_t opcode;

    if (instruction < 0)
        return false;
    if (cpython.layout->minor == 10) {
        struct bytes bytecode = bytes_of(code, CODE_BYTECODE);

        if ((size_t)instruction >= bytecode.size / INSTRUCTION_BYTES)
            return false;
        address = (uintptr_t)bytecode.start + (uintptr_t)instruction * INSTRUCTION_BYTES;
    }
    return peek(&opcode, (const void *)address, 1) && opcode != cpython.details->returns[0] &&
           opcode != cpython.details->returns[1];
}
