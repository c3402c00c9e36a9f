#pragma once

/* Puts a file into the program as `name`, with a NUL after it; `name##_end` is that NUL. */
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n.balign 16\n" #name ":\n.incbin \"" path "\"\n" #name           \
            "_end:\n.byte 0\n.popsection");                                                        \
    extern const char name[], name##_end[] // NOLINT(bugprone-macro-parentheses)
