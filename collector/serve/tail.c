#include "collector/serve/tail.h"

#include <sys/mman.h>
#include <unistd.h>

#include "collector/recording/fields.h"
#include "collector/util/files.h"

#define KEPT_NS ((TAIL_SECONDS + 1) * NS_PER_S)

static bool is_measurement(uint64_t type)
{
    switch (type) {
    case RECORD_SAMPLE:
    case RECORD_TICK:
    case RECORD_LOSS:
    case RECORD_COUNTER:
    case RECORD_PC_SAMPLES:
    case RECORD_TALLIES:
    case RECORD_STEPS:
    case RECORD_HOST_SAMPLE:
    case RECORD_MEMORY:
    case RECORD_PAUSE:
    case RECORD_GPU_READING:
    case RECORD_NVML_MEMORY:
    case RECORD_COUNTER_SAMPLES:
        return true;
    default:
        return false;
    }
}

static void drop_first_chunk(struct tail *tail, struct tail_segment *segment)
{
    struct tail_chunk *chunk = segment->chunks.at;
    struct fields records = {chunk->records, chunk->records + chunk->size, false};

    while (fields_left(&records)) {
        const uint8_t *start = records.at;
        uint64_t type = field_number(&records);

        field_bytes(&records);
        if (!is_measurement(type))
            bytes_put(&segment->definitions, start, (size_t)(records.at - start));
    }
    tail->from_unix_ns = MAX(tail->from_unix_ns, chunk->unix_ns);
    free(chunk->records);
    memmove(chunk, chunk + 1, --segment->chunks.count * sizeof *chunk);
}

static void free_segment(struct tail_segment *segment)
{
    vec_each (chunk, &segment->chunks)
        free(chunk->records);
    vec_free(&segment->chunks);
    vec_free(&segment->definitions);
}

static void drop_spent_segments(struct tail *tail)
{
    size_t kept = 0;

    vec_each (segment, &tail->segments) {
        if (segment->has_ended && !segment->chunks.count)
            free_segment(segment);
        else
            tail->segments.at[kept++] = *segment;
    }
    tail->segments.count = kept;
}

/* An open segment's definitions cannot go, and the segment has a limit of its own for them. */
static size_t droppable_bytes(const struct tail *tail)
{
    size_t bytes = 0;

    vec_each (segment, &tail->segments) {
        bytes += segment->has_ended ? segment->definitions.count : 0;
        vec_each (chunk, &segment->chunks)
            bytes += chunk->size;
    }
    return bytes;
}

/* The segment with the oldest chunk, or NULL. */
static struct tail_segment *find_oldest(const struct tail *tail)
{
    struct tail_segment *oldest = NULL;

    vec_each (segment, &tail->segments)
        if (segment->chunks.count &&
            (!oldest || segment->chunks.at->unix_ns < oldest->chunks.at->unix_ns))
            oldest = segment;
    return oldest;
}

void tail_begin_segment(struct tail *tail, uint64_t serial)
{
    vec_push(&tail->segments, (struct tail_segment){.serial = serial});
}

void tail_append(struct tail *tail, uint64_t serial, const uint8_t *chunk, size_t size,
                 uint64_t unix_ns)
{
    vec_each (segment, &tail->segments)
        if (segment->serial == serial)
            vec_push(&segment->chunks,
                     (struct tail_chunk){unix_ns, memcpy(allocate(size, 1), chunk, size), size});
    for (struct tail_segment *oldest; (oldest = find_oldest(tail));) {
        if (oldest->chunks.at->unix_ns + KEPT_NS >= unix_ns &&
            droppable_bytes(tail) <= tail->most_bytes)
            break;
        drop_first_chunk(tail, oldest);
        drop_spent_segments(tail);
    }
}

void tail_end_segment(struct tail *tail, uint64_t serial)
{
    vec_each (segment, &tail->segments)
        segment->has_ended |= segment->serial == serial;
    drop_spent_segments(tail);
}

void tail_free(struct tail *tail)
{
    vec_each (segment, &tail->segments)
        free_segment(segment);
    vec_free(&tail->segments);
}

/* Its size, and then its records. */
static int write_segment(int fd, const struct tail_segment *segment)
{
    size_t size = segment->definitions.count;

    vec_each (chunk, &segment->chunks)
        size += chunk->size;

    int error = write_all(fd, &size, sizeof size)
                    ?: write_all(fd, segment->definitions.at, segment->definitions.count);
    vec_each (chunk, &segment->chunks)
        error = error ?: write_all(fd, chunk->records, chunk->size);
    return error;
}

int tail_copy(const struct tail *tail)
{
    int fd = memfd_create("gputap-tail", MFD_CLOEXEC), error = 0;

    if (fd < 0)
        return -errno;
    vec_each (segment, &tail->segments)
        error = error ?: write_segment(fd, segment);
    if (error)
        close(fd);
    return error ?: fd;
}

int tail_read_copy(int fd, chunk_sink *sink, void *context)
{
    struct bytes records = {0};
    size_t size;
    int error = 0;

    if (lseek(fd, 0, SEEK_SET))
        return -errno;
    while (!error && read(fd, &size, sizeof size) == sizeof size) {
        vec_reserve(&records, size);
        error =
            read(fd, records.at, size) == (ssize_t)size ? sink(context, records.at, size) : -EIO;
    }
    vec_free(&records);
    return error;
}
