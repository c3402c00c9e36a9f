/*
 * Every piece of text that comes from a profiled program is written through one of these or
 * through json.h, so that it stays text. A byte that is not UTF-8 becomes the four characters \xNN.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* For a terminal: control and direction characters become \xNN or \uNNNN. */
void put_text(FILE *out, const char *text);

/* The same, and likewise for each of the ASCII characters in `also`. */
void put_text_without(FILE *out, const char *text, const char *also);

/* As put_text, in at most `columns` characters, padded to them if `pad`. */
void put_text_fitted(FILE *out, const char *text, size_t columns, bool pad);

/* What put_text would write. The caller frees it. */
char *printable_text(const char *text);

/* As much of that as fits `size` bytes with its NUL, in whole characters. */
void printable_copy(char *to, size_t size, const char *text);
