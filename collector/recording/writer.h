/* Encodes records and gathers them into chunks. */
#pragma once

#include "collector/recording/format.h"
#include "collector/util/vec.h"

/* Takes one unpacked chunk; returns 0 or -errno. */
typedef int chunk_sink(void *context, const uint8_t *chunk, size_t size);

struct writer {
    chunk_sink *sink;
    void *context;
    struct bytes chunk, record;
    int error; /* the sink's first, after which nothing more is written */
};

/* These add fields to the record in hand, and writer_finish_record gives it its type. */
void writer_number(struct writer *writer, uint64_t number);
void writer_signed(struct writer *writer, int64_t number);
void writer_words(struct writer *writer, const void *words, size_t size); /* of uint32_t */
void writer_bytes(struct writer *writer, const void *bytes, size_t size);
void writer_finish_record(struct writer *writer, enum record_type type);

int writer_flush(struct writer *writer);
void writer_free(struct writer *writer);

enum {
    LONGEST_NUMBER = 10
};

/* For a list that is built apart from any record. Returns the number's end. */
static inline uint8_t *encode_number(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at = (uint8_t)number;
    return at + 1;
}

static inline uint64_t zigzag(int64_t number)
{
    return number < 0 ? ~((uint64_t)number << 1) : (uint64_t)number << 1;
}
