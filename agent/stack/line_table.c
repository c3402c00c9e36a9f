#include "agent/stack/line_table.h"

#include "agent/base/memory.h"
#include "common/base.h"

/* An entry's first byte has ENTRY_START, 4 bits of form, and 3 of its instructions less one. */
enum {
    ENTRY_START = 0x80,
    FORM_SAME_LINE = 10, /* as are all lower forms; the next two go on by 1 and 2 lines */
    FORM_NO_COLUMNS = 13,
    FORM_LONG = 14, /* these two begin with a signed number of lines, 6 bits to a byte */
    FORM_NO_LINE = 15,
    DIGIT_BITS = 6,
    MORE_DIGITS = 1 << DIGIT_BITS,
};

enum {
    NO_LINE_310 = -128,
    LONGEST_NUMBER = 5,
};

struct cursor {
    const uint8_t *next;
    size_t left, used, held;
    uint8_t bytes[256];
};

/* -1 at the table's end, or where it cannot be read. */
static int next_byte(struct cursor *cursor)
{
    if (cursor->used == cursor->held) {
        cursor->held = peek(cursor->bytes, cursor->next, MIN(cursor->left, sizeof cursor->bytes));
        cursor->next += cursor->held;
        cursor->left -= cursor->held;
        cursor->used = 0;
    }
    return cursor->held ? cursor->bytes[cursor->used++] : -1;
}

static uint32_t next_signed(struct cursor *cursor)
{
    uint32_t value = 0;

    for (int shift = 0, byte = MORE_DIGITS; byte & MORE_DIGITS && shift < 32; shift += DIGIT_BITS) {
        byte = next_byte(cursor);
        value |= (uint32_t)(byte & (MORE_DIGITS - 1)) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

uint32_t line_table_find(const void *table, size_t size, uint32_t first_line, size_t instruction)
{
    struct cursor cursor = {.next = table, .left = size};
    uint32_t line = first_line;
    size_t covered = 0;

    for (int byte; (byte = next_byte(&cursor)) >= 0;) {
        int form = byte >> 3 & 15;

        if (!(byte & ENTRY_START))
            continue;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += next_signed(&cursor);
        else if (form > FORM_SAME_LINE && form != FORM_NO_LINE)
            line += (uint32_t)(form - FORM_SAME_LINE);
        covered += (size_t)(byte & 7) + 1;
        if (covered > instruction)
            return form == FORM_NO_LINE ? 0 : line;
    }
    return 0;
}

uint32_t line_table_find_310(const void *table, size_t size, uint32_t first_line,
                             size_t instruction)
{
    struct cursor cursor = {.next = table, .left = size};
    uint32_t line = first_line;
    size_t covered = 0;

    /* An entry is a number of bytes of instructions, and a signed number of lines. */
    for (int bytes; (bytes = next_byte(&cursor)) >= 0;) {
        int lines = (next_byte(&cursor) ^ 0x80) - 0x80;

        if (lines != NO_LINE_310)
            line += (uint32_t)lines;
        covered += (size_t)bytes;
        if (covered / 2 > instruction)
            return lines == NO_LINE_310 ? 0 : line;
    }
    return 0;
}

/* A number of an exception table, which has its highest digit first. -1 at the table's end. */
static int64_t next_number(struct cursor *cursor)
{
    int64_t value = 0;

    for (int i = 0, byte; i < LONGEST_NUMBER && (byte = next_byte(cursor)) >= 0; i++) {
        value = value << DIGIT_BITS | (byte & (MORE_DIGITS - 1));
        if (!(byte & MORE_DIGITS))
            return value;
    }
    return -1;
}

uint32_t exception_table_depth(const void *table, size_t size, size_t instruction)
{
    struct cursor cursor = {.next = table, .left = size};

    /*
     * An entry is a start, a length, a handler, and twice the depth plus a flag. They are sorted.
     */
    for (;;) {
        int64_t start = next_number(&cursor), length = next_number(&cursor);
        int64_t handler = next_number(&cursor), depth = next_number(&cursor);

        if (start < 0 || length < 0 || handler < 0 || depth < 0 || (size_t)start > instruction)
            return 0;
        if (instruction < (size_t)(start + length))
            return (uint32_t)(depth / 2);
    }
}
