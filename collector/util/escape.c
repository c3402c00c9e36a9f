#include "collector/util/escape.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "collector/util/vec.h"

#define NOT_UTF8 0x80000000U /* with the byte in the low bits */

enum {
    LONGEST_ESCAPE = sizeof "\\u0000"
};

/* Reads one character and moves past it. */
static uint32_t next_character(const char **text)
{
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)(*text)++;
    int extra = (*at >= 0xc0) + (*at >= 0xe0) + (*at >= 0xf0);
    uint32_t character = *at & (0x3fU >> extra);

    if (*at < 0x80)
        return *at;
    for (int i = 1; i <= extra; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return NOT_UTF8 | *at;
        character = character << 6 | (at[i] & 0x3f);
    }
    if (!extra || *at > 0xf4 || character < least[extra] || character > 0x10ffff ||
        (character >= 0xd800 && character <= 0xdfff))
        return NOT_UTF8 | *at;
    *text += extra;
    return character;
}

static bool is_control(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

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

void put_json(FILE *out, const char *text)
{
    fputc('"', out);
    while (*text) {
        const char *start = text;
        uint32_t c = next_character(&text);

        if (c & NOT_UTF8)
            fprintf(out, "\\\\x%02x", c & 0xff);
        else if (c == '"' || c == '\\')
            fprintf(out, "\\%c", (int)c);
        else if (is_control(c) || (c == '<' && (*text == '/' || *text == '!')))
            fprintf(out, "\\u%04x", c);
        else
            fwrite_unlocked(start, 1, (size_t)(text - start), out);
    }
    fputc('"', out);
}
