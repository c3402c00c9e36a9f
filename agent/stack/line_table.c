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

/* -1 at the table's end, or where it cannot be read. */
static int next_byte(struct table_cursor *cursor)
{
    if (cursor->used == cursor->held) {
        cursor->held = peek(cursor->bytes, cursor->next, MIN(cursor->left, sizeof cursor->bytes));
        cursor->next += cursor->held;
        cursor->left -= cursor->held;
        cursor->used = 0;
    }
    return cursor->held ? cursor->bytes[cursor->used++] : -1;
}

static uint32_t next_signed(struct table_cursor *cursor)
{
    uint32_t value = 0;

    for (int shift = 0, byte = MORE_DIGITS; byte & MORE_DIGITS && shift < 32; shift += DIGIT_BITS) {
        byte = next_byte(cursor);
        value |= (uint32_t)(byte & (MORE_DIGITS - 1)) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

static bool next_entry(struct line_reader *reader)
{
    int byte;

    while ((byte = next_byte(&reader->cursor)) >= 0 && !(byte & ENTRY_START))
        continue;
    if (byte < 0)
        return false;

    int form = byte >> 3 & 15;
    if (form == FORM_NO_COLUMNS || form == FORM_LONG)
        reader->base += next_signed(&reader->cursor);
    else if (form > FORM_SAME_LINE && form != FORM_NO_LINE)
        reader->base += (uint32_t)(form - FORM_SAME_LINE);
    reader->line = form == FORM_NO_LINE ? 0 : reader->base;
    reader->end += (size_t)(byte % LONGEST_LINE_ENTRY) + 1;
    return true;
}

/* An entry is a number of bytes of instructions, and a signed number of lines. */
static bool next_entry_310(struct line_reader *reader)
{
    int bytes = next_byte(&reader->cursor), lines = (next_byte(&reader->cursor) ^ 0x80) - 0x80;

    if (bytes < 0)
        return false;
    if (lines != NO_LINE_310)
        reader->base += (uint32_t)lines;
    reader->line = lines == NO_LINE_310 ? 0 : reader->base;
    reader->end += (size_t)bytes / 2;
    return true;
}

bool line_reader_next(struct line_reader *reader)
{
    reader->first = reader->end;
    return reader->is_310 ? next_entry_310(reader) : next_entry(reader);
}

/* A number of an exception table, which has its highest digit first. -1 at the table's end. */
static int64_t next_number(struct table_cursor *cursor)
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
    struct table_cursor cursor = {.next = table, .left = size};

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
