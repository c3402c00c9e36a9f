#include "collector/import/repair.h"

#include <ctype.h>

struct cursor {
    const uint8_t *at;
    const uint8_t *stop, *end; /* the bytes between these may only be looked at */
    uint8_t *out;
};

static void put(struct cursor *cursor, const char *text)
{
    cursor->out = mempcpy(cursor->out, text, strlen(text));
}

static bool is_escape(const uint8_t *at, const uint8_t *end)
{
    if (end - at >= REPAIR_LOOKAHEAD && at[1] == 'u')
        return isxdigit(at[2]) && isxdigit(at[3]) && isxdigit(at[4]) && isxdigit(at[5]);
    return end - at >= 2 && at[1] && strchr("\"\\/bfnrt", at[1]);
}

/*
 * Copies up to and including the next byte that needs thought. Returns whether the string goes on.
 */
static bool copy_string(struct cursor *cursor)
{
    const uint8_t *at = cursor->at, *stop = cursor->stop;
    uint8_t *out = cursor->out;

    while (at < stop && *at >= ' ' && *at != '"' && *at != '\\')
        *out++ = *at++;
    cursor->at = at;
    cursor->out = out;
    if (at == stop)
        return true;
    cursor->at++;
    if (*at < ' ') {
        cursor->out += sprintf((char *)out, "\\u%04x", *at);
    } else if (*at == '"') {
        *cursor->out++ = '"';
    } else {
        *cursor->out++ = '\\';
        *cursor->out++ = is_escape(at, cursor->end) ? *cursor->at++ : '\\';
    }
    return *at != '"';
}

static void copy_digits(struct cursor *cursor)
{
    const uint8_t *at = cursor->at, *stop = cursor->stop;
    uint8_t *out = cursor->out;

    while (at < stop && *at >= '0' && *at <= '9')
        *out++ = *at++;
    cursor->at = at;
    cursor->out = out;
}

/* null itself, and nan, NaN, inf and Infinity with or without a sign. */
static bool begins_null(const uint8_t *at, const uint8_t *end)
{
    uint8_t letter = (*at == '-' && at + 1 < end ? at[1] : *at) | ('a' - 'A');

    return letter == 'n' || letter == 'i';
}

/* A comma is held back until it is known that a value follows. */
static void copy_outside_string(struct repair *repair, struct cursor *cursor)
{
    const uint8_t *at = cursor->at++, byte = *at;
    bool closes = byte == '}' || byte == ']';

    if (repair->is_in_null && isalpha(byte))
        return;
    repair->is_in_null = false;
    if (byte <= ' ') {
        if (byte != ' ' || !(repair->owes_comma || repair->last == ':')) /* less for yajl to do */
            *cursor->out++ = byte;
        return;
    }
    if (repair->last == ':' && (closes || byte == ',')) {
        put(cursor, "null");
        repair->last = 'n';
    }
    if (byte == ',') {
        repair->owes_comma = repair->last != '[' && repair->last != '{';
        repair->token_bytes = 0;
        return;
    }
    if (repair->owes_comma && !closes)
        *cursor->out++ = ',';
    repair->owes_comma = false;
    repair->last = byte;
    repair->is_in_string = byte == '"';
    repair->is_in_null = begins_null(at, cursor->end);
    if (repair->is_in_null)
        put(cursor, "null");
    else
        *cursor->out++ = byte;
    if (byte >= '0' && byte <= '9')
        copy_digits(cursor);
    repair->token_bytes += (size_t)(cursor->at - at);
}

size_t repair_json(struct repair *shared, const struct bytes *in, bool is_last, struct bytes *out)
{
    struct repair repair = *shared; /* a copy, which writes of bytes cannot be taken to change */
    size_t kept = is_last ? 0 : MIN(in->count, REPAIR_LOOKAHEAD);
    struct cursor cursor = {in->at, in->at + in->count - kept, in->at + in->count,
                            vec_reserve(out, (in->count + 1) * REPAIR_LOOKAHEAD)};

    while (cursor.at < cursor.stop) {
        const uint8_t *start = cursor.at;

        if (repair.is_in_string) {
            repair.is_in_string = copy_string(&cursor);
            repair.token_bytes += (size_t)(cursor.at - start);
        } else {
            copy_outside_string(&repair, &cursor);
        }
    }
    *shared = repair;
    out->count = (size_t)(cursor.out - out->at);
    return (size_t)(cursor.at - in->at);
}
