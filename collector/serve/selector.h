/* --include and --exclude. */
#pragma once

#include "collector/capture/labels.h"
#include "collector/serve/options.h"

struct rule {
    enum label_id label;
    char *variable; /* in place of the label, or NULL */
    regex_t regex;
};

struct rules {
    VEC_FIELDS(struct rule);
};

struct selector {
    struct rules include, exclude;
};

int selector_init(struct selector *selector, const struct serve_options *options); /* reports */
void selector_free(struct selector *selector);

bool selector_accepts(const struct selector *selector, const struct labels *labels,
                      const struct environment *environment);
