/* Reading text that should be UTF-8, and may hold anything. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NOT_UTF8 0x80000000U /* with the byte in the low bits */

/* Reads one character and moves past it. */
static inline uint32_t next_character(const char **text)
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

/* Whether a terminal or a script would act on the character, or reorder text for it. */
static inline bool is_control(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}
