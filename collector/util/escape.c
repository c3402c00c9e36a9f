#include "collector/util/escape.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "collector/util/unicode.h"
#include "collector/util/vec.h"

enum {
    LONGEST_ESCAPE = sizeof "\\u0000"
};

/* Reads one character into `piece`, as it should be shown, and returns its width. */
static size_t next_piece(const char **text, const char *also, char piece[static LONGEST_ESCAPE])
{
    const char *start = *text;
    uint32_t c = next_character(text);

    if (c & NOT_UTF8 || (c < 0x80 && (is_control(c) || strchr(also, (int)c))))
        return (size_t)snprintf(piece, LONGEST_ESCAPE, "\\x%02x", c & 0xff);
    if (is_control(c))
        return (size_t)snprintf(piece, LONGEST_ESCAPE, "\\u%04x", c & 0xffff);
    *(char *)mempcpy(piece, start, (size_t)(*text - start)) = '\0';
    return 1;
}

void put_text_without(FILE *out, const char *text, const char *also)
{
    char piece[LONGEST_ESCAPE];

    while (*text) {
        next_piece(&text, also, piece);
        fputs_unlocked(piece, out);
    }
}

void put_text(FILE *out, const char *text)
{
    put_text_without(out, text, "");
}

void put_text_fitted(FILE *out, const char *text, size_t columns, bool pad)
{
    char piece[LONGEST_ESCAPE];

    while (*text && columns) {
        size_t width = next_piece(&text, "", piece);
        if (width + (*text != '\0') > columns) {
            fputs("…", out);
            columns--;
            break;
        }
        fputs(piece, out);
        columns -= width;
    }
    if (pad)
        fprintf(out, "%*s", (int)columns, "");
}

char *printable_text(const char *text)
{
    struct bytes result = {0};
    char piece[LONGEST_ESCAPE];

    while (*text) {
        next_piece(&text, "", piece);
        bytes_put(&result, piece, strlen(piece));
    }
    bytes_put(&result, "", 1);
    return (char *)result.at;
}

void printable_copy(char *to, size_t size, const char *text)
{
    char piece[LONGEST_ESCAPE];

    for (*to = '\0'; *text; size -= strlen(piece)) {
        next_piece(&text, "", piece);
        if (strlen(piece) >= size)
            break;
        to = stpcpy(to, piece);
    }
}
