/* Pieces that the text views share. */
#pragma once

#include <stdio.h>

#include "collector/util/units.h"
#include "collector/views/views.h"

struct label as_margin(struct interval interval);       /* 1.2% */
struct label as_total(const struct estimate *estimate); /* with its margin, or with "at least" */

/* Writes a kernel's name to the end of the line: `room` columns, or any length if that is 0. */
void put_kernel_name(FILE *out, const char *name, bool full, size_t room);

/* That room, after so many columns. */
size_t room_after(int used, const struct view_options *options);

/* "rank 3: " for a row of a split profile, and else nothing. Returns its width. */
int put_group(FILE *out, const struct profile *profile, uint32_t group);

static inline size_t paragraph_columns(size_t terminal_columns)
{
    const size_t widest = 100;

    return MIN(terminal_columns ?: widest, widest);
}

/* Printable text, after `indent` columns that have been written already. */
void put_wrapped(FILE *out, const char *text, size_t indent, size_t columns);

/* A heading, and beside it such a text. */
void put_paragraph(FILE *out, const char *heading, const char *text, size_t columns);

/* How many of a table's rows are shown, and the line that counts the rest. */
size_t rows_to_show(size_t count, const struct view_options *options);
void put_rest(FILE *out, size_t count, const struct view_options *options);

/* Lines for the notes, and one that gives every loss. */
void put_notes(FILE *out, const struct report *report);
void put_losses(FILE *out, const struct profile *profile);

/* The width of the terminal that `out` goes to, or 0. */
size_t terminal_columns(FILE *out);
