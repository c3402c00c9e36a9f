/*
 * Every piece of text that comes from a profiled program is written through one of these, so
 * that it stays text. A byte that is not UTF-8 becomes the four characters \xNN everywhere.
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

/* A quoted JSON string that is also safe in a terminal and inside an HTML script element. */
void put_json(FILE *out, const char *text);
