#include "agent/stack/python.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/base/log.h"
#include "agent/base/memory.h"
#include "agent/stack/line_table.h"
#include "agent/stack/python_layouts.h"
#include "common/hash.h"
#include "common/utf8.h"

/* What is kept of a string: `length` characters of `width` bytes, or of ASCII if that is 0. */
struct text {
    uintptr_t start;
    size_t length, width;
};

static const struct layout *layout;
static struct {
    void *(*this_thread)(void);
    int (*is_finalizing)(void);
    int (*line_at)(const void *code, int offset);
    const char *code_type, *string_type;
    bool is_present;
} python;

static uintptr_t word_at(const char *object, int offset)
{
    uintptr_t word;
    memcpy(&word, object + offset, sizeof word);
    return word;
}

static uintptr_t field_of(const char *object, int offset)
{
    return word_at(object, (int)layout->header + offset);
}

/* 0 if it cannot be read. */
static uintptr_t peek_word(uintptr_t address)
{
    uintptr_t word;
    return peek(&word, (const void *)address, sizeof word) == sizeof word ? word : 0;
}

void python_init(void)
{
    const char *(*get_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    const char *type_type = dlsym(RTLD_DEFAULT, "PyType_Type");

    layout = NULL;
    python.is_present = get_version;
    python.this_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.is_finalizing =
        dlsym(RTLD_DEFAULT, "Py_IsFinalizing") ?: dlsym(RTLD_DEFAULT, "_Py_IsFinalizing");
    python.line_at = dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    python.code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    python.string_type = dlsym(RTLD_DEFAULT, "PyUnicode_Type");
    if (!get_version || !python.this_thread || !python.is_finalizing || !python.line_at ||
        !python.code_type || !python.string_type || !type_type)
        return;

    const char *version = get_version();
    long minor = strncmp(version, "3.", 2) == 0 ? strtol(version + 2, NULL, 10) : 0;

    /* Where an object has its type pointer tells the builds apart. */
    for (const struct layout *each = layouts; each < layouts + COUNT_OF(layouts) && !layout; each++)
        if (each->minor == minor &&
            word_at(python.code_type, (int)each->header + OBJECT_TYPE) == (uintptr_t)type_type)
            layout = each;
    log_debug("Python %.*s: %s", (int)strcspn(version, " "), version,
              layout ? "frames are read" : "not supported, no frames");
}

bool python_is_unreadable(void)
{
    return python.is_present && !layout;
}

void python_reset(struct python_stack *stack)
{
    stack->is_main_thread = gettid() == getpid();
    stack->is_trusted = false;
}

/*
 * An interpreter that is shutting down frees the frames of its daemon threads under them, so they
 * are read without faulting, and what cannot be read is 0. That takes system calls, which the main
 * thread is spared once a walk has shown the layout to be right.
 */
__attribute__((no_sanitize("address"))) static uintptr_t
read_field(struct python_stack *stack, uintptr_t object, int offset, size_t size)
{
    uintptr_t address = object + (uintptr_t)offset, value = 0;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);

    if (!object || offset == NONE)
        return 0;
    if (address % size) {
        stack->has_failed_read = true;
        return 0;
    }
    if (stack->is_trusted || (address > here && address < stack->stack_top))
        return size == 1 ? *(const uint8_t *)address : *(const uintptr_t *)address;
    if (address - stack->chunk_start >= stack->chunk_size) {
        stack->chunk_start = address & ~(uintptr_t)(PYTHON_CHUNK - 1);
        stack->chunk_size = peek(stack->chunk, (void *)stack->chunk_start, PYTHON_CHUNK);
    }
    if (address - stack->chunk_start + size <= stack->chunk_size)
        memcpy(&value, stack->chunk + (address - stack->chunk_start), size);
    else
        stack->has_failed_read = true;
    return value;
}

static uintptr_t read_pointer(struct python_stack *stack, uintptr_t object, int offset)
{
    return read_field(stack, object, offset, sizeof(uintptr_t));
}

static void read_frames(struct python_stack *stack, uintptr_t thread)
{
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
            stack->frames[stack->count++] = (struct python_frame){
                (const char *)(read_pointer(stack, frame, layout->frame_code) &
                               ~(uintptr_t)CODE_TAGS),
                read_pointer(stack, frame, layout->frame_position), UINTPTR_MAX,
                (uint32_t)read_pointer(stack, frame, layout->frame_copy)};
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

static struct cached_line *line_slot(struct python_stack *stack, const struct python_frame *frame)
{
    return &stack
                ->lines[hash_mix((uintptr_t)frame->code, frame->position) % COUNT_OF(stack->lines)];
}

/* `header` is the string itself or a copy of its start. One that is too long keeps its end, which
 * is the telling part of a path. */
static struct text text_of(const char *header, uintptr_t string)
{
    if (field_of(header, OBJECT_TYPE) != (uintptr_t)python.string_type)
        return (struct text){0};

    unsigned state = (unsigned)field_of(header, STRING_STATE) >> layout->state_shift;
    unsigned width = state >> 2 & 7;
    uintptr_t fields = string + layout->header;
    size_t length = field_of(header, OBJECT_LENGTH);

    if (!(state & STRING_COMPACT) || !width || width > sizeof(uint32_t))
        return (struct text){0};
    if (state & STRING_ASCII) {
        size_t kept = MIN(length, PYTHON_TEXT_MAX);
        return (struct text){fields + (uintptr_t)layout->ascii_text + length - kept, kept, 0};
    }

    size_t kept = MIN(length, PYTHON_TEXT_MAX / UTF8_MAX);
    return (struct text){fields + (uintptr_t)layout->wide_text + (length - kept) * width, kept,
                         width};
}

static bool is_string_readable(uintptr_t string)
{
    char copy[PYTHON_TEXT_MAX];
    size_t header_size = layout->header + STRING_STATE + sizeof(uintptr_t);

    if (peek(copy, (const void *)string, header_size) != header_size)
        return false;

    struct text text = text_of(copy, string);
    size_t size = text.length * MAX(text.width, 1);
    return peek(copy, (const void *)text.start, size) == size;
}

RARE static bool is_code_readable(const char *code)
{
    char copy[FREE_THREADED + CODE_BYTES];
    size_t size = layout->header + CODE_BYTES;

    return (uintptr_t)code % sizeof code == 0 && peek(copy, code, size) == size &&
           field_of(copy, OBJECT_TYPE) == (uintptr_t)python.code_type &&
           is_string_readable(field_of(copy, layout->code_name)) &&
           is_string_readable(field_of(copy, layout->code_file));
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
        return field_of(code, OBJECT_TYPE) == (uintptr_t)python.code_type;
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

void python_walk(struct python_stack *stack, uintptr_t stack_bottom, uintptr_t stack_top)
{
    stack->count = stack->chunk_size = 0;
    stack->has_failed_read = false;
    stack->stack_top = (uintptr_t)__builtin_frame_address(0) >= stack_bottom ? stack_top : 0;
    if (!layout || python.is_finalizing())
        return;
    read_frames(stack, (uintptr_t)python.this_thread());

    /* If the interpreter still is not shutting down, what was read is sound, and the code objects
     * stay. */
    size_t found = python.is_finalizing() ? 0 : stack->count;
    struct python_frame *frame, *end = stack->frames + found;

    /* All of this is cold by the time of a pick, and misses that overlap cost as one. */
    for (frame = stack->frames; frame < end; frame++) {
        __builtin_prefetch(frame->code);
        __builtin_prefetch(
            (const void *)((uintptr_t)frame->code + layout->header + (uintptr_t)layout->code_name));
        __builtin_prefetch(line_slot(stack, frame));
    }
    stack->count = 0;
    for (frame = stack->frames; frame < end; frame++) {
        if (!has_sound_code(stack, frame))
            continue;
        prefetch_string(field_of(frame->code, layout->code_name));
        prefetch_string(field_of(frame->code, layout->code_file));
        stack->frames[stack->count++] = *frame;
    }
    stack->is_trusted =
        stack->is_main_thread && found && stack->count == found && !stack->has_failed_read;
}

/* Another thread may replace the array of copies, but not this thread's copy. */
static uintptr_t instructions_of(const struct python_frame *frame)
{
    uintptr_t fields = (uintptr_t)frame->code + layout->header;

    if (!frame->copy)
        return fields + (uintptr_t)layout->code_instructions;
    return peek_word(peek_word(fields + CODE_COPIES) + (frame->copy + 1UL) * sizeof(uintptr_t));
}

/* A free-threaded PyCode_Addr2Line may take the object's lock, which a launching thread must not.
 */
static uint32_t decode_line(const char *code, intptr_t index)
{
    uint32_t first = (uint32_t)field_of(code, CODE_FIRST_LINE);
    uintptr_t table = peek_word((uintptr_t)code + FREE_THREADED + CODE_LINE_TABLE) + FREE_THREADED;

    return index < 0 ? first
                     : line_table_find((const void *)(table + BYTES_CONTENTS),
                                       peek_word(table + OBJECT_LENGTH), first, (size_t)index);
}

static uint32_t find_line(const struct python_frame *frame)
{
    intptr_t index = (int32_t)frame->position;

    if (layout->code_instructions != NONE) {
        index = (intptr_t)(frame->position - instructions_of(frame)) / INSTRUCTION_BYTES;
        if (index >= (intptr_t)field_of(frame->code, OBJECT_LENGTH))
            index = -1;
    }
    if (layout->header == FREE_THREADED)
        return decode_line(frame->code, index);

    /* A negative offset gives the function's first line. */
    bool is_known = index >= 0 && index <= INT_MAX / INSTRUCTION_BYTES;
    int line = python.line_at(frame->code, is_known ? (int)index * INSTRUCTION_BYTES : -1);
    return (uint32_t)MAX(line, 0);
}

/* The name is part of the key because another code object may come to have the same address. */
uint32_t python_line(struct python_stack *stack, const struct python_frame *frame)
{
    struct cached_line *slot = line_slot(stack, frame);
    uintptr_t name = field_of(frame->code, layout->code_name);

    if (slot->code != frame->code || slot->position != frame->position || slot->name != name)
        *slot = (struct cached_line){frame->code, frame->position, name, find_line(frame)};
    return slot->line;
}

static char *put_string(char *out, const char *string)
{
    struct text text = string ? text_of(string, (uintptr_t)string) : (struct text){0};

    if (text.length && !text.width)
        return mempcpy(out, (const void *)text.start, text.length);
    for (size_t i = 0; i < text.length; i++) {
        uint32_t character = 0;
        memcpy(&character, (const void *)(text.start + i * text.width), text.width);
        out = utf8_put(out, character);
    }
    return out;
}

char *python_put_function(char *out, const struct python_frame *frame)
{
    return put_string(out, (const char *)field_of(frame->code, layout->code_name));
}

char *python_put_file(char *out, const struct python_frame *frame)
{
    return put_string(out, (const char *)field_of(frame->code, layout->code_file));
}
