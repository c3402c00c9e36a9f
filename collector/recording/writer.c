#include "collector/recording/writer.h"

enum {
    FULL_CHUNK_BYTES = 1 << 20
};

static void put_number(struct bytes *bytes, uint64_t number)
{
    uint8_t *start = vec_reserve(bytes, bytes->count + LONGEST_NUMBER);

    bytes->count = (size_t)(encode_number(start + bytes->count, number) - start);
}

void writer_number(struct writer *writer, uint64_t number)
{
    put_number(&writer->record, number);
}

void writer_signed(struct writer *writer, int64_t number)
{
    put_number(&writer->record, zigzag(number));
}

void writer_words(struct writer *writer, const void *words, size_t size)
{
    for (size_t offset = 0; offset < size; offset += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const char *)words + offset, sizeof word);
        put_number(&writer->record, word);
    }
}

void writer_bytes(struct writer *writer, const void *bytes, size_t size)
{
    put_number(&writer->record, size);
    bytes_put(&writer->record, bytes, size);
}

void writer_finish_record(struct writer *writer, enum record_type type)
{
    put_number(&writer->chunk, type);
    put_number(&writer->chunk, writer->record.count);
    bytes_put(&writer->chunk, writer->record.at, writer->record.count);
    writer->record.count = 0;
    if (writer->chunk.count >= FULL_CHUNK_BYTES)
        writer_flush(writer);
}

int writer_flush(struct writer *writer)
{
    if (writer->chunk.count && !writer->error)
        writer->error = writer->sink(writer->context, writer->chunk.at, writer->chunk.count);
    writer->chunk.count = 0;
    return writer->error;
}

void writer_free(struct writer *writer)
{
    vec_free(&writer->chunk);
    vec_free(&writer->record);
}
