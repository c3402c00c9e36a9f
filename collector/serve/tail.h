/*
 * The records of the last minute, in memory, from which the live page is made. Of earlier records
 * it keeps only the definitions that later ones refer to.
 */
#pragma once

#include "collector/recording/writer.h"

enum {
    TAIL_SECONDS = 60
};

struct tail_chunk {
    uint64_t unix_ns; /* when it came; its measurements are older */
    uint8_t *records;
    size_t size;
};

struct tail_segment {
    uint64_t serial;
    bool has_ended;
    struct bytes definitions; /* from the chunks that have gone */
    VEC(struct tail_chunk) chunks;
};

/* Set `most_bytes`, and leave the rest zero. */
struct tail {
    size_t most_bytes;     /* past this it holds less than a minute */
    uint64_t from_unix_ns; /* no measurement from after this moment has been dropped */
    VEC(struct tail_segment) segments;
};

void tail_begin_segment(struct tail *tail, uint64_t serial);
void tail_append(struct tail *tail, uint64_t serial, const uint8_t *chunk, size_t size,
                 uint64_t unix_ns);
void tail_end_segment(struct tail *tail, uint64_t serial);
void tail_free(struct tail *tail);

/* Returns the descriptor of a file in memory that has a copy, or -errno. */
int tail_copy(const struct tail *tail);

/* Gives `sink` each segment of such a copy as one chunk, oldest first. Returns 0 or -errno. */
int tail_read_copy(int fd, chunk_sink *sink, void *context);
