#include "agent/stack/python_code.h"

#include "agent/base/memory.h"
#include "agent/stack/cpython.h"
#include "agent/stack/python_objects.h"
#include "common/base.h"
#include "common/inductor.h"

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
uintptr_t code_bytecode(const char *code, const struct python_frame *frame)
{
    uintptr_t fields = (uintptr_t)frame->code + cpython.layout->header;

    if (cpython.layout->code_instructions == NONE)
        return field_of(code, CODE_BYTECODE) + BYTES_CONTENTS;
    if (!frame->copy)
        return fields + (uintptr_t)cpython.layout->code_instructions;
    return peek_word(peek_word(fields + CODE_COPIES) + (frame->copy + 1UL) * sizeof(uintptr_t));
}

intptr_t code_instruction(const char *code, const struct python_frame *frame)
{
    if (cpython.layout->code_instructions == NONE)
        return (int32_t)frame->position;

    intptr_t index = (intptr_t)(frame->position - code_bytecode(code, frame)) / INSTRUCTION_BYTES;
    return index < (intptr_t)field_of(code, OBJECT_LENGTH) ? index : -1;
}

static uint32_t first_line(const char *code)
{
    return (uint32_t)field_of(code, cpython.details->code_first_line);
}

struct line_reader code_lines(const char *code)
{
    struct bytes table = bytes_of(code, cpython.details->code_line_table);

    return (struct line_reader){{.next = table.start, .left = table.size},
                                cpython.layout->minor == 10,
                                .base = first_line(code)};
}

uint32_t code_line(const char *code, intptr_t instruction)
{
    if (instruction < 0)
        return first_line(code);
    for (struct line_reader lines = code_lines(code); line_reader_next(&lines);)
        if (lines.end > (size_t)instruction)
            return lines.line;
    return 0;
}

/* Returns the end of the text. */
static char *read_text(char text[static PYTHON_TEXT_MAX + 1], const char *code, int offset)
{
    char *end = string_put(text, field_of(code, offset), PYTHON_TEXT_MAX, true);

    *end = '\0';
    return end;
}

static enum code_role role_of(const char *code)
{
    char function[PYTHON_TEXT_MAX + 1], file[PYTHON_TEXT_MAX + 1];

    read_text(function, code, cpython.layout->code_name);
    if (has_compiled_name(function)) {
        read_text(file, code, cpython.layout->code_file);
        return is_inductor_file(file) ? ROLE_COMPILED : ROLE_NONE;
    }

    const char *dot = strrchr(function, '.'); /* since 3.11 the name has the class before it */
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (strcmp(dot ? dot + 1 : function, roles[i].function) != 0)
            continue;

        char *end = read_text(file, code, cpython.layout->code_file);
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
