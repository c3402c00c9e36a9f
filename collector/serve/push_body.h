/* The JSON bodies of Parca's WriteRaw and Pyroscope's Push requests. */
#pragma once

#include "collector/capture/labels.h"
#include "collector/serve/options.h"

enum backend_kind {
    BACKEND_PARCA,
    BACKEND_PYROSCOPE,
    BACKEND_KINDS
};

struct fixed_label {
    char *name, *value;
};

/* Those that every profile gets: --label, and the node's name. */
struct fixed_labels {
    VEC_FIELDS(struct fixed_label);
};

int fixed_labels_init(struct fixed_labels *fixed, const struct texts *given); /* reports */
void fixed_labels_free(struct fixed_labels *fixed);

/* One profile a request, since a request that fails may have been stored in part. */
void push_body_write(FILE *out, enum backend_kind kind, const struct fixed_labels *fixed,
                     const struct labels *labels, const struct bytes *profile);
