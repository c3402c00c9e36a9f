/* Divides a process's GPU memory, at one moment, among the lines that hold it. */
#pragma once

#include "collector/profile/paths.h"

enum holder_kind {
    HOLDER_TENSORS,
    HOLDER_ALLOCATIONS, /* from the driver */

    /* These have no line. */
    HOLDER_OTHER_TENSORS,
    HOLDER_OTHER_ALLOCATIONS,
    HOLDER_CACHE,
    HOLDER_UNFOLLOWED,
    HOLDER_KINDS
};

extern const struct holder_name {
    const char *id, *text;
} holder_names[HOLDER_KINDS];

struct holder_row {
    enum holder_kind kind;
    uint32_t stack; /* the one with the most bytes; or 0 */
    double bytes, stack_bytes;
    double guessed_bytes; /* whose stacks are those of earlier allocations that seemed alike */
    double blocks;        /* NAN if that is not known */
};

/* The largest comes first. */
struct holder_rows {
    VEC_FIELDS(struct holder_row);
};

/* The rows add up to `whole_bytes`, or to the snapshot's level if that is more. */
struct holder_rows holders_at(const struct profile *profile, const struct memory_snapshot *snapshot,
                              double whole_bytes);

/* What each line has gained from one snapshot to the other. */
struct holder_rows holders_grown(const struct profile *profile,
                                 const struct memory_snapshot *before,
                                 const struct memory_snapshot *after);

/* "tensors from leak (a.py:4)", and the like, as printable text. The caller frees it. */
char *holder_label(const struct profile *profile, const struct holder_row *row);

/* With NVML's figure for the process if there is one, since that has the context and code too. */
double memory_peak_bytes(const struct profile *profile, uint32_t process,
                         const struct process_memory *memory);

/* The stacks that hold memory at each process's peaks, with bytes as `gpu_ns`. */
struct paths holder_paths(const struct profile *profile);
