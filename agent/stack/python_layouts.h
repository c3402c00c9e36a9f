/* Byte offsets into CPython's structures, from each version's headers. Only python.c uses them. */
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

/* The same in all of them. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16,
    STRING_STATE = 32,
    STRING_COMPACT = 1 << 5,
    STRING_ASCII = 1 << 6,
    OWNED_BY_C_STACK = 3, /* from here on, an owner marks an interpreter call; since 3.12 */
    CODE_TAGS = 3,        /* the low bits of a frame's reference to its code, since 3.14 */
    INSTRUCTION_BYTES = 2,
    CODE_BYTES = 136, /* hold every field that is read in place of a code object */
};

/* The same in all free-threaded builds. */
enum {
    CODE_FIRST_LINE = 68,
    CODE_LINE_TABLE = 136,
    CODE_COPIES = 208, /* an array: its length, and then each copy's address */
    BYTES_CONTENTS = 32,
};
