#pragma once

#include <stdint.h>

enum {
    UTF8_MAX = 4
};

/* Writes one character, in at most UTF8_MAX bytes, and returns their end. */
static inline char *utf8_put(char *out, uint32_t character)
{
    static const uint8_t lead[] = {0x00, 0xc0, 0xe0, 0xf0};

    if (character > 0x10ffff)
        character = 0xfffd;

    int extra = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *out++ = (char)(lead[extra] | character >> 6 * extra);
    while (extra--)
        *out++ = (char)(0x80 | (character >> 6 * extra & 0x3f));
    return out;
}
