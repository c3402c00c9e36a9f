#include "collector/recording/file.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "collector/util/fail.h"
#include "collector/util/files.h"

static void put_word(uint8_t *at, size_t value)
{
    uint32_t word = htole32((uint32_t)value);
    memcpy(at, &word, sizeof word);
}

static uint32_t get_word(const uint8_t *at)
{
    uint32_t word;

    memcpy(&word, at, sizeof word);
    return le32toh(word);
}

static int open_new(struct recording_file *file)
{
    struct stat status;

    if (lstat(file->path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size) {
        char *old = format_text("%s.old", file->path);
        if (rename(file->path, old)) {
            int error = -errno;
            free(old);
            return error;
        }
        file->moved_to = old;
    }
    file->fd = open(file->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return file->fd < 0 ? -errno : 0;
}

int recording_create(struct recording_file *file, const char *path)
{
    uint8_t header[FILE_HEADER_BYTES] = RECORDING_MAGIC;

    *file = (struct recording_file){.path = path, .fd = -1};
    act_as_invoking_user();
    int error = open_new(file);
    act_as_self();

    put_word(header + MAGIC_BYTES, RECORDING_VERSION);
    error = error ? error : write_all(file->fd, header, sizeof header);
    if (!error)
        return 0;
    recording_abandon(file);
    return fail(error, "cannot write %s: %s", path, strerror(-error));
}

int recording_append(void *context, const uint8_t *chunk, size_t size)
{
    struct recording_file *file = context;
    uLongf packed_size = compressBound(size);

    vec_reserve(&file->packed, CHUNK_HEADER_BYTES + packed_size);
    if (compress2(file->packed.at + CHUNK_HEADER_BYTES, &packed_size, chunk, size,
                  file->skips_compression ? Z_NO_COMPRESSION : Z_BEST_SPEED))
        return fail(-ENOMEM, "cannot compress: out of memory");
    put_word(file->packed.at, packed_size);
    put_word(file->packed.at + 4, size);

    int error = write_all(file->fd, file->packed.at, CHUNK_HEADER_BYTES + packed_size);
    if (error)
        say("cannot write %s: %s; recording stops, and what was written can be read", file->path,
            strerror(-error));
    return error;
}

int recording_rewind(struct recording_file *file)
{
    if (ftruncate(file->fd, FILE_HEADER_BYTES) || lseek(file->fd, 0, SEEK_END) < 0)
        return fail(-errno, "cannot begin %s again: %s", file->path, strerror(errno));
    return 0;
}

int recording_close(struct recording_file *file)
{
    int error = file->fd >= 0 && close(file->fd) ? -errno : 0;

    file->fd = -1;
    free(file->moved_to);
    file->moved_to = NULL;
    vec_free(&file->packed);
    return error ? fail(error, "cannot write %s: %s", file->path, strerror(-error)) : 0;
}

void recording_abandon(struct recording_file *file)
{
    struct stat status;

    act_as_invoking_user();
    if (file->moved_to)
        rename(file->moved_to, file->path);
    else if (file->fd >= 0 && lstat(file->path, &status) == 0 && S_ISREG(status.st_mode))
        unlink(file->path);
    act_as_self();
    recording_close(file);
}

static int read_header(FILE *input, const char *name)
{
    uint8_t header[FILE_HEADER_BYTES];
    size_t size = fread(header, 1, sizeof header, input);

    if (ferror(input))
        return fail(-EIO, "cannot read %s: %s", name, strerror(errno));
    if (size == 0)
        return fail(-EINVAL, "%s is empty, and so is not a gputap recording", name);
    if (size < sizeof header || memcmp(header, RECORDING_MAGIC, MAGIC_BYTES) != 0)
        return fail(-EINVAL, "%s is not a gputap recording; `gputap record` makes one", name);

    uint32_t version = get_word(header + MAGIC_BYTES);
    if (version > RECORDING_VERSION)
        return fail(-ENOTSUP,
                    "%s has format version %u, and this gputap reads up to %d; use a "
                    "newer gputap",
                    name, version, RECORDING_VERSION);
    return 0;
}

static bool read_chunk(FILE *input, struct bytes *packed, struct bytes *chunk)
{
    uint8_t header[CHUNK_HEADER_BYTES];

    if (fread(header, sizeof header, 1, input) != 1)
        return false;
    packed->count = get_word(header);
    chunk->count = get_word(header + 4);
    if (chunk->count > MAX_CHUNK_BYTES || packed->count > compressBound(MAX_CHUNK_BYTES))
        return false;
    vec_reserve(packed, packed->count);
    vec_reserve(chunk, chunk->count);

    uLongf size = chunk->count;
    return fread(packed->at, 1, packed->count, input) == packed->count &&
           uncompress(chunk->at, &size, packed->at, packed->count) == Z_OK && size == chunk->count;
}

int recording_read(FILE *input, const char *name, chunk_sink *sink, void *context)
{
    struct bytes packed = {0}, chunk = {0};
    int error = read_header(input, name);

    while (!error && read_chunk(input, &packed, &chunk) && !sink(context, chunk.at, chunk.count))
        ;
    if (!error && ferror(input))
        error = fail(-EIO, "cannot read %s: %s", name, strerror(errno));
    vec_free(&packed);
    vec_free(&chunk);
    return error;
}
