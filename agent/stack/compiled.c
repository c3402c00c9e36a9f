#include "agent/stack/compiled.h"

#include <stdatomic.h>

#include "agent/base/memory.h"
#include "agent/stack/cpython.h"
#include "common/base.h"

enum {
    TENSOR_DATA = 16,   /* in a torch.Tensor */
    IMPL_STORAGE = 16,  /* in a c10::TensorImpl, after its virtual table and reference counts */
    NEAR_CALLERS = 24,  /* of a compiled function; about half are PyTorch's own */
    LONGEST_LINE = 256, /* instructions that are read at once */
};

/* The backward pass has no module on its stack, and often a thread of its own. */
static _Atomic uintptr_t last_model;

struct instruction {
    uint8_t opcode, argument;
};

/* A copy of some of a frame's instructions. */
struct bytecode {
    size_t first, count;
    struct instruction at[LONGEST_LINE];
};

/* Older versions of PyTorch keep a bool before the pointer to the TensorImpl. */
uintptr_t tensor_storage(uintptr_t tensor)
{
    uintptr_t words[2];

    if (!tensor || peek(words, (const void *)(tensor + cpython.layout->header + TENSOR_DATA),
                        sizeof words) != sizeof words)
        return 0;
    return peek_word((words[0] > true ? words[0] : words[1]) + IMPL_STORAGE);
}

/* All zero if it cannot be read. */
static struct instruction instruction_at(struct bytecode *copy, const struct python_frame *frame,
                                         size_t index)
{
    if (index - copy->first >= copy->count) {
        const struct instruction *all = (const void *)code_bytecode(frame->code, frame);

        copy->first = index;
        copy->count = peek(copy->at, all + index, sizeof copy->at) / sizeof *all;
    }
    return copy->count ? copy->at[index - copy->first] : (struct instruction){0};
}

static void add_variable(struct compiled_reader *reader, uint32_t variable)
{
    if (reader->count++ < MAX_KERNEL_TENSORS)
        reader->variables[reader->count - 1] = variable;
}

/*
 * Since 3.11 caches lie between the instructions, and look like any. But each variable's name has
 * its own columns, so the instruction that loads it is the first of an entry in the table of lines.
 */
static void add_entry(struct compiled_reader *reader, const struct python_frame *frame,
                      struct bytecode *copy)
{
    const struct opcodes *opcodes = &cpython.details->opcodes;
    uint32_t argument = 0;

    for (size_t index = reader->lines.first; index < reader->lines.end; index++) {
        struct instruction next = instruction_at(copy, frame, index);

        argument = argument << 8 | next.argument;
        if (!next.opcode)
            return;
        if (memchr(opcodes->extend, next.opcode, sizeof opcodes->extend))
            continue;
        if (memchr(opcodes->load, next.opcode, sizeof opcodes->load)) {
            add_variable(reader, argument);
        } else if (memchr(opcodes->load_two, next.opcode, sizeof opcodes->load_two)) {
            add_variable(reader, argument >> 4);
            add_variable(reader, argument & 15);
        }
        if (!reader->lines.is_310)
            return;
        argument = 0;
    }
}

static void read_variables(struct compiled_reader *reader, const struct python_frame *frame)
{
    intptr_t instruction = code_instruction(frame->code, frame);
    struct line_reader *lines = &reader->lines;
    struct bytecode copy;

    copy.first = copy.count = 0;
    if (reader->code != frame->code || instruction < reader->instruction)
        *reader = (struct compiled_reader){frame->code, .lines = code_lines(frame->code)};
    if (reader->line != frame->place.line)
        reader->count = 0;
    reader->line = frame->place.line;
    reader->instruction = instruction;
    while ((intptr_t)lines->end <= instruction) {
        bool may_begin_in_cache = !lines->is_310 && lines->end - lines->first == LONGEST_LINE_ENTRY;

        if (!line_reader_next(lines))
            return;
        if (lines->line == reader->line && !may_begin_in_cache)
            add_entry(reader, frame, &copy);
    }
}

/* NULL if a module was called inside it, as a custom operator may do. */
static const struct python_frame *innermost_compiled(const struct python_stack *stack)
{
    for (size_t i = 0; i < stack->count && stack->frames[i].place.role != ROLE_MODULE_CALL; i++)
        if (stack->frames[i].place.role == ROLE_COMPILED)
            return &stack->frames[i];
    return NULL;
}

/* No module is being called in torch.compile(model.forward), or in a function that takes one. */
static uintptr_t forward_model(struct compiled_reader *reader, struct frames *frames,
                               const struct python_frame *frame)
{
    size_t caller = (size_t)(frame - frames->python.frames) + 1;

    if (frames->modules.outermost)
        return frames->modules.outermost;
    if (!reader->has_sought_argument)
        reader->argument = modules_find_argument(&frames->python, caller, NEAR_CALLERS);
    reader->has_sought_argument = true;
    return reader->argument;
}

bool compiled_find_call(struct compiled_reader *reader, struct frames *frames, bool is_backward,
                        struct compiled_call *call)
{
    const struct python_frame *frame = innermost_compiled(&frames->python);

    if (!frame)
        return false;
    read_variables(reader, frame);
    call->model = is_backward ? last_model : forward_model(reader, frames, frame);
    if (!call->model)
        return false;
    last_model = call->model;

    uintptr_t locals = frame->address + (uintptr_t)cpython.details->frame_locals;
    call->count = reader->count <= MAX_KERNEL_TENSORS ? reader->count : 0;
    for (size_t i = 0; i < call->count; i++) {
        uintptr_t slot = locals + reader->variables[i] * sizeof slot;

        call->storages[i] = tensor_storage(python_frame_word(&frames->python, frame, slot) &
                                           ~(uintptr_t)REFERENCE_TAGS);
    }
    return true;
}
