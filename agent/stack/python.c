#include "agent/stack/python.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "agent/base/memory.h"
#include "agent/stack/cpython.h"
#include "agent/stack/python_objects.h"
#include "common/base.h"
#include "common/hash.h"

void python_reset(struct python_stack *stack)
{
    stack->is_main_thread = gettid() == getpid();
    stack->is_trusted = false;
}

static const struct chunk *chunk_at(struct python_stack *stack, uintptr_t start)
{
    for (size_t i = 0; i < MIN(stack->chunks_read, COUNT_OF(stack->chunks)); i++)
        if (stack->chunks[i].start == start)
            return &stack->chunks[i];

    size_t place = stack->chunks_read++ % COUNT_OF(stack->chunks);
    struct chunk *chunk = &stack->chunks[place];

    chunk->start = start;
    chunk->bytes = stack->chunk_bytes[place];
    chunk->size = peek(chunk->bytes, (const void *)start, PYTHON_CHUNK);
    return chunk;
}

static uintptr_t read_copy(struct python_stack *stack, uintptr_t address, size_t size)
{
    uintptr_t offset = address % PYTHON_CHUNK, value = 0;
    const struct chunk *chunk = chunk_at(stack, address - offset);

    if (offset + size <= chunk->size)
        memcpy(&value, chunk->bytes + offset, size);
    else
        stack->has_failed_read = true;
    return value;
}

/*
 * An interpreter that is shutting down frees the frames of its daemon threads under them, so they
 * are read without faulting, and what cannot be read is 0. That takes system calls, which the main
 * thread is spared once a walk has shown the layout to be right.
 */
__attribute__((no_sanitize("address"))) static uintptr_t
read_field(struct python_stack *stack, uintptr_t object, int offset, size_t size)
{
    uintptr_t address = object + (uintptr_t)offset;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);

    if (!object || offset == NONE)
        return 0;
    if (address % size) {
        stack->has_failed_read = true;
        return 0;
    }
    if (stack->is_in_place || (address > here && address < stack->stack_top))
        return size == 1 ? *(const uint8_t *)address : *(const uintptr_t *)address;
    return read_copy(stack, address, size);
}

/* A walk in place has read the frame's code pointer, so the rest of that page is readable too. */
uintptr_t python_frame_word(struct python_stack *stack, const struct python_frame *frame,
                            uintptr_t address)
{
    uintptr_t known = frame->address + (uintptr_t)cpython.layout->frame_code;

    if (address % sizeof address)
        return 0;
    return address / PYTHON_CHUNK == known / PYTHON_CHUNK
               ? read_field(stack, address, 0, sizeof address)
               : read_copy(stack, address, sizeof address);
}

static uintptr_t read_pointer(struct python_stack *stack, uintptr_t object, int offset)
{
    return read_field(stack, object, offset, sizeof(uintptr_t));
}

static void read_frames(struct python_stack *stack, uintptr_t thread)
{
    const struct layout *layout = cpython.layout;
    uintptr_t cframe = read_pointer(stack, thread, layout->thread_cframe);
    uintptr_t frame = layout->thread_frame != NONE
                          ? read_pointer(stack, thread, layout->thread_frame)
                          : read_pointer(stack, cframe, layout->cframe_frame);
    size_t anchored = 0;

    for (int steps = 0; frame && steps < 2 * MAX_PYTHON_FRAMES && stack->count < MAX_PYTHON_FRAMES;
         steps++) {
        uintptr_t entry = read_field(stack, frame, layout->frame_entry, 1), anchor = 0;

        if (layout->minor >= 12 && entry >= OWNED_BY_C_STACK) {
            anchor = frame;
        } else {
            uintptr_t position = read_pointer(stack, frame, layout->frame_position);

            stack->frames[stack->count++] = (struct python_frame){
                .address = frame,
                .code = (const char *)(read_pointer(stack, frame, layout->frame_code) &
                                       ~(uintptr_t)REFERENCE_TAGS),
                .position = layout->minor == 10 ? (uint32_t)position : position,
                .anchor = UINTPTR_MAX,
                .copy = (uint32_t)read_pointer(stack, frame, layout->frame_copy),
                .blocks = layout->minor == 10
                              ? (uint8_t)read_field(stack, frame, FRAME_BLOCK_COUNT, 1)
                              : 0,
            };
            if (layout->minor == 10 || (layout->minor == 11 && entry)) {
                anchor = cframe;
                cframe = read_pointer(stack, cframe, layout->cframe_previous);
            }
        }
        while (anchor && anchored < stack->count)
            stack->frames[anchored++].anchor = anchor;
        frame = read_pointer(stack, frame, layout->frame_previous);
    }
}

void python_read_frames(struct python_stack *stack, uintptr_t thread)
{
    stack->count = stack->chunks_read = stack->stack_top = 0;
    stack->has_failed_read = stack->is_in_place = false;
    stack->is_own = false;
    read_frames(stack, thread);
}

static struct cached_line *line_slot(struct python_stack *stack, const struct python_frame *frame)
{
    return &stack
                ->lines[hash_mix((uintptr_t)frame->code, frame->position) % COUNT_OF(stack->lines)];
}

static bool is_string_readable(uintptr_t string)
{
    char copy[PYTHON_TEXT_MAX];
    size_t header_size = cpython.layout->header + STRING_STATE + sizeof(uintptr_t);

    if (peek(copy, (const void *)string, header_size) != header_size)
        return false;

    struct text text = text_of(copy, string, PYTHON_TEXT_MAX, true);
    size_t size = text.length * MAX(text.width, 1);
    return peek(copy, (const void *)text.start, size) == size;
}

RARE static bool is_code_readable(const char *code)
{
    char copy[FREE_THREADED + CODE_BYTES];
    size_t size = cpython.layout->header + CODE_BYTES;

    return (uintptr_t)code % sizeof code == 0 && peek(copy, code, size) == size &&
           field_of(copy, OBJECT_TYPE) == cpython.code_type &&
           is_string_readable(field_of(copy, cpython.layout->code_name)) &&
           is_string_readable(field_of(copy, cpython.layout->code_file));
}

/*
 * In a patched interpreter, what is taken for a code pointer may be anything. So a code object is
 * first read without faulting, and in place only from then on. Most frames are in the line cache.
 */
static bool has_sound_code(struct python_stack *stack, const struct python_frame *frame)
{
    const char *code = frame->code;
    const char **set =
        stack->checked_codes[hash_mix((uintptr_t)code, 0) % COUNT_OF(stack->checked_codes)];

    if (!code)
        return false;
    if (line_slot(stack, frame)->code == code || set[0] == code || set[1] == code)
        return field_of(code, OBJECT_TYPE) == cpython.code_type;
    if (!is_code_readable(code))
        return false;
    set[1] = set[0];
    set[0] = code;
    return true;
}

static void prefetch_string(uintptr_t string)
{
    for (uintptr_t offset = 0; offset <= 128; offset += 64)
        __builtin_prefetch((const void *)(string + offset));
}

static uint32_t ask_line(const struct python_frame *frame)
{
    intptr_t index = code_instruction(frame->code, frame);

    /* A free-threaded PyCode_Addr2Line may take the object's lock, which a launching thread must
     * not. */
    if (cpython.layout->header == FREE_THREADED)
        return code_line(frame->code, index);

    /* A negative offset gives the function's first line. */
    bool is_known = index >= 0 && index <= INT_MAX / INSTRUCTION_BYTES;
    int line = cpython.line_at(frame->code, is_known ? (int)index * INSTRUCTION_BYTES : -1);
    return (uint32_t)MAX(line, 0);
}

/* The name is part of the key because another code object may come to have the same address. */
static struct code_place place_of(struct python_stack *stack, const struct python_frame *frame)
{
    struct cached_line *slot = line_slot(stack, frame);
    uintptr_t name = field_of(frame->code, cpython.layout->code_name);

    if (slot->code != frame->code || slot->position != frame->position || slot->name != name) {
        *slot = (struct cached_line){frame->code, frame->position, name,
                                     code_place(frame->code, frame)};
        slot->place.line = ask_line(frame);
    }
    return slot->place;
}

void python_walk(struct python_stack *stack, uintptr_t stack_bottom, uintptr_t stack_top)
{
    stack->count = stack->chunks_read = 0;
    stack->has_failed_read = false;
    stack->is_own = true;
    stack->is_in_place = stack->is_trusted;
    stack->stack_top = (uintptr_t)__builtin_frame_address(0) >= stack_bottom ? stack_top : 0;
    if (!cpython.layout || cpython.is_finalizing())
        return;
    read_frames(stack, (uintptr_t)cpython.this_thread());

    /* If the interpreter still is not shutting down, what was read is sound, and the code objects
     * stay. */
    size_t found = cpython.is_finalizing() ? 0 : stack->count;
    struct python_frame *frame, *end = stack->frames + found;

    /* All of this is cold by the time of a pick, and misses that overlap cost as one. */
    for (frame = stack->frames; frame < end; frame++) {
        __builtin_prefetch(frame->code);
        __builtin_prefetch((const void *)((uintptr_t)frame->code + cpython.layout->header +
                                          (uintptr_t)cpython.layout->code_name));
        __builtin_prefetch(line_slot(stack, frame));
    }
    stack->count = 0;
    for (frame = stack->frames; frame < end; frame++) {
        if (!has_sound_code(stack, frame))
            continue;
        prefetch_string(field_of(frame->code, cpython.layout->code_name));
        prefetch_string(field_of(frame->code, cpython.layout->code_file));
        stack->frames[stack->count++] = *frame;
    }
    for (size_t i = 0; i < stack->count; i++)
        stack->frames[i].place = place_of(stack, &stack->frames[i]);
    stack->is_trusted =
        stack->is_main_thread && found && stack->count == found && !stack->has_failed_read;
}

static char *put_string(char *out, const char *string)
{
    struct text text =
        string ? text_of(string, (uintptr_t)string, PYTHON_TEXT_MAX, true) : (struct text){0};

    return text_put(out, (const char *)text.start, text);
}

char *python_put_names(char *out, const struct python_frame *frame)
{
    out = put_string(out, (const char *)field_of(frame->code, cpython.layout->code_name));
    *out++ = '\0';
    return put_string(out, (const char *)field_of(frame->code, cpython.layout->code_file));
}
