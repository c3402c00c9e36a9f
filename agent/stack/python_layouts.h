/* Byte offsets into CPython's structures, from each version's headers. */
#pragma once

#include <stdint.h>

#define NONE (-1)

/* A free-threaded build's object header is longer, which moves each field of every object. */
enum build {
    WITH_GIL = 0,
    FREE_THREADED = 16,
};

struct layout {
    int minor;
    enum build header;                 /* add it to the offsets within objects */
    int thread_frame, thread_cframe;   /* PyThreadState */
    int cframe_frame, cframe_previous; /* the record that each interpreter call keeps natively */
    int frame_previous, frame_code, frame_position, frame_entry;
    int code_name, code_file, code_instructions;
    int ascii_text, wide_text; /* where a string's characters start */
    int state_shift;           /* of a string's flags, from where most builds have them */
    int frame_copy;            /* the number of the thread's own copy of the instructions */
};

static const struct layout layouts[] = {
    {10, WITH_GIL, 24, 48, NONE, 8, 24, 32, 96, NONE, 112, 104, NONE, 48, 72, 0, NONE},
    {11, WITH_GIL, NONE, 56, 8, 16, 48, 32, 56, 68, 128, 112, 184, 48, 72, 0, NONE},
    {12, WITH_GIL, NONE, 56, 0, NONE, 8, 0, 56, 70, 128, 112, 192, 40, 56, 0, NONE},
    {13, WITH_GIL, 72, NONE, NONE, NONE, 8, 0, 56, 70, 128, 112, 200, 40, 56, 0, NONE},
    {14, WITH_GIL, 72, NONE, NONE, NONE, 8, 0, 56, 74, 128, 112, 208, 40, 56, 0, NONE},
    {15, WITH_GIL, 72, NONE, NONE, NONE, 8, 0, 56, 74, 128, 112, 208, 40, 56, 0, NONE},
    {13, FREE_THREADED, 72, NONE, NONE, NONE, 8, 0, 56, 70, 128, 112, 200, 40, 56, 0, NONE},
    {14, FREE_THREADED, 72, NONE, NONE, NONE, 8, 0, 56, 78, 128, 112, 216, 40, 56, 6, 72},
    {15, FREE_THREADED, 72, NONE, NONE, NONE, 8, 0, 56, 78, 128, 112, 216, 40, 56, 6, 72},
};

/* Each list has the specialized forms too, and is filled up with 0. */
struct opcodes {
    uint8_t extend[2];   /* EXTENDED_ARG */
    uint8_t load[4];     /* of a local variable */
    uint8_t load_two[2]; /* with four bits of the argument for each */
};

/* What only the readers of locals, objects and other threads need. Both builds share a row. */
struct details {
    int minor;
    int thread_handle; /* the pthread_t in a PyThreadState */
    int frame_locals;
    int code_first_line, code_line_table, code_locals_count;
    int type_shared_keys;
    int returns[2]; /* opcodes at which a frame has been left, where nothing else shows that */
    struct opcodes opcodes;
};

static const struct details all_details[] = {
    {10, 176, 352, 40, 120, 28, 872, {83, 86}, {{144}, {124}, {0}}},
    {11, 152, 72, 72, 136, 76, 872, {83, NONE}, {{144, 34}, {124, 45, 46}, {0}}},
    {12, 136, 72, 68, 136, 72, 880, {83, 121}, {{144}, {124, 127, 86, 88}, {0}}},
    {13, 152, 72, 68, 136, 72, 880, {36, 103}, {{71}, {85, 87}, {88}}},
    {14, 152, 80, 68, 136, 72, 880, {NONE, NONE}, {{69}, {84, 86, 88}, {87, 89}}},
    {15, 176, 80, 68, 136, 72, 888, {NONE, NONE}, {{67}, {83, 85, 87}, {86, 88}}},
};

/* The same in all of them. */
enum {
    THREAD_NEXT = 8,
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16,
    STRING_STATE = 32,
    STRING_COMPACT = 1 << 5,
    STRING_ASCII = 1 << 6,
    OWNED_BY_C_STACK = 3, /* from here on, an owner marks an interpreter call; since 3.12 */
    REFERENCE_TAGS = 3,   /* the low bits of a frame's references to objects, since 3.14 */
    INSTRUCTION_BYTES = 2,
    CODE_BYTES = 144,          /* hold every field that is read of a code object */
    CODE_EXCEPTION_TABLE = 40, /* since 3.11 */
    BYTES_CONTENTS = 32,
    CELL_CONTENTS = 16,
    METHOD_FUNCTION = 16,
    METHOD_SELF = 24,
    TYPE_NAME = 24,
    TYPE_SIZE = 32,
    TYPE_FLAGS = 168,
    TYPE_BASE = 256,
    TYPE_DICT_OFFSET = 288,
    HAS_INLINE_VALUES = 1 << 2, /* a type's flag, since 3.13 */
    HAS_MANAGED_DICT = 1 << 4,  /* since 3.11 */
    DICT_KEYS = 32,
    DICT_VALUES = 40, /* NULL unless the keys are shared, and the values apart from them */
};

/* Only in 3.10. */
enum {
    FRAME_VALUE_STACK = 64,
    FRAME_BLOCK_COUNT = 104,
    FRAME_BLOCKS = 112,
    BLOCK_BYTES = 12,
    BLOCK_DEPTH = 8,
    MOST_BLOCKS = 20,
    CODE_BYTECODE = 48,
    CODE_CELL_NAMES = 88,
    CODE_CELL_ARGUMENTS = 96, /* an array: for each cell, the argument that it holds */
};

/* The same in all free-threaded builds. */
enum {
    CODE_COPIES = 208, /* an array: its length, and then each copy's address */
};
