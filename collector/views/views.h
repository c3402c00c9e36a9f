/* The formats of `gputap report`. Each writes one report; the caller checks the stream. */
#pragma once

#include <stdio.h>

#include "collector/advice/report.h"

enum {
    MOST_HOT_SPOTS = 20 /* that any view shows for one kernel */
};

struct view_options {
    const char *title; /* the recording's name */
    bool full_names;
    size_t rows;    /* in a text table, or 0 for all */
    size_t columns; /* of the terminal, or 0 */
    bool details;   /* percentiles, launch geometry and graphs' kernels, in text */
    bool idle;      /* folded stacks are of the host while the GPU is idle */
};

typedef int view(FILE *out, const struct report *report, const struct view_options *options);

view view_text, view_json, view_folded, view_pprof, view_html, view_perfetto;

/* Adds elements to the HTML report: before </body>, and after the script that draws it. */
typedef void page_end_writer(FILE *out, void *context);

/* view_html for a caller that has its own script and data to add. `put_end` may be NULL. */
int view_html_with_end(FILE *out, const struct report *report, const struct view_options *options,
                       page_end_writer *put_end, void *context);
