/*
 * Turns the near-JSON that releases of torch.profiler write into JSON, piece by piece. They leave
 * stray commas, empty values, inf and nan, and control characters and backslashes in names.
 * Valid JSON keeps its meaning, and all text keeps its lines.
 */
#pragma once

#include "collector/util/vec.h"

enum {
    REPAIR_LOOKAHEAD = 6, /* the length of \u0000 */
};

/* All zero at the start of a file. */
struct repair {
    bool is_in_string, is_in_null, owes_comma;
    uint8_t last;       /* outside strings, and neither a space nor a comma */
    size_t token_bytes; /* since the last comma, without spaces */
};

/*
 * Replaces what `out` holds, and returns how many bytes it has used. Unless `is_last`, it leaves up
 * to REPAIR_LOOKAHEAD for the next call.
 */
size_t repair_json(struct repair *shared, const struct bytes *in, bool is_last, struct bytes *out);
