/* What every HTML page of gputap's is made of: a template with markers, a style and scripts. */
#pragma once

#include <stdio.h>

/* Writes the template up to its next INSERT comment, which must be there. Returns what follows. */
const char *put_until_marker(FILE *out, const char *template);

/* page/page.css, for the inside of a style element. */
void put_page_style(FILE *out);

/* The scripts of page/ that all pages use, for the inside of a script element. */
void put_page_basics(FILE *out);
