/* `gputap diff` as one page that needs no network. Data goes in as JSON; diff_page/ draws it. */
#pragma once

#include "collector/views/diff_paths.h"

struct diff_page {
    FILE *out;
    struct json *json;
    const char *rest; /* of the template */
    struct diff_frames frames;
};

void diff_page_begin(struct diff_page *page, FILE *out, const struct diff *whole, bool full_names);

/* Adds the same comparison for the processes whose label has this value. */
void diff_page_add(struct diff_page *page, const char *label, const char *value,
                   const struct diff *part);

/* `too_many` is a label whose values have not been added for their number, or NULL. */
void diff_page_end(struct diff_page *page, const char *too_many);
