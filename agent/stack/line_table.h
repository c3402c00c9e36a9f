/* Decodes a code object's tables of lines and of exception handlers, without faulting. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LONGEST_LINE_ENTRY = 8 /* since 3.11, in instructions and their caches */
};

struct table_cursor {
    const uint8_t *next;
    size_t left, used, held;
    uint8_t bytes[256];
};

/* A table of lines, and the last entry that was read of it. */
struct line_reader {
    struct table_cursor cursor;
    bool is_310;       /* the format changed with 3.11 */
    uint32_t base;     /* the line from which the next entry counts; at first the code's first */
    uint32_t line;     /* 0 if the entry has none */
    size_t first, end; /* its instructions */
};

/* False at the table's end. */
bool line_reader_next(struct line_reader *reader);

/* How many values the instruction's handler keeps on the value stack; 0 if it has no handler. */
uint32_t exception_table_depth(const void *table, size_t size, size_t instruction);
