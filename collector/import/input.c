#include "collector/import/input.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "collector/import/convert.h"
#include "collector/import/parse.h"
#include "collector/recording/file.h"
#include "collector/util/fail.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    HEAD_BYTES = 512,
    ZLIB_BUFFER_BYTES = 64 << 10,
};

/* A file's content. Its head has been read already, to see what it is; a pipe cannot go back. */
struct content {
    gzFile file;
    char head[HEAD_BYTES + 1];
    size_t head_size, head_used;
};

/* Files that people bring in place of a trace, by the bytes at an offset. */
static const struct signature {
    size_t offset;
    const char *bytes, *advice;
} signatures[] = {
    {257, "ustar", "is a tar archive; unpack it, and give gputap the files in it"},
    {0, "PK\x03\x04", "is a zip archive; unpack it, and give gputap the files in it"},
    {0, "\x1f\x8b", "is gzipped twice; unpack it once with gunzip"},
    {0, "\x28\xb5\x2f\xfd", "is compressed with zstd; unpack it with unzstd"},
    {0, "\xfd\x37zXZ", "is compressed with xz; unpack it with unxz"},
    {0, "BZh", "is compressed with bzip2; unpack it with bunzip2"},
    {0, "\xff\xfe", "is in UTF-16 or UTF-32; convert it to UTF-8 with iconv"},
    {0, "\xfe\xff", "is in UTF-16; convert it to UTF-8 with iconv"},
    {0, "version https://git-lfs", "is only a pointer of Git LFS; fetch it with `git lfs pull`"},
};

static int zlib_error(gzFile file)
{
    int error;

    gzerror(file, &error);
    return error;
}

/* Compressed data that is cut or damaged just ends there. */
static ssize_t read_content(void *context, char *buffer, size_t size)
{
    struct content *content = context;
    size_t from_head = MIN(size, content->head_size - content->head_used);

    if (from_head) {
        memcpy(buffer, content->head + content->head_used, from_head);
        content->head_used += from_head;
        return (ssize_t)from_head;
    }

    int count = gzread(content->file, buffer, (unsigned)MIN(size, INT_MAX));
    return count < 0 && zlib_error(content->file) != Z_ERRNO ? 0 : count;
}

/* Their correlation ids and GPUs cannot be told apart. */
static bool has_several_processes(const struct trace *trace)
{
    uint32_t pid = trace_pid(trace);

    vec_each (event, &trace->host)
        if (event->kind == HOST_CALL && trace_thread(trace, event->thread)->pid != pid)
            return true;
    return false;
}

static int read_trace(struct content *content, FILE *input, const char *name, struct writer *writer)
{
    struct trace trace;

    trace_init(&trace);

    int error = trace_parse(&trace, input, name);
    if (!error) {
        trace.is_whole &= zlib_error(content->file) == Z_OK;
        trace_settle(&trace);
        if (has_several_processes(&trace))
            say("warning: %s has calls of several processes, and is read as if they were one; give "
                "gputap each rank's own trace",
                name);
        trace_convert(&trace, writer);
    }
    trace_free(&trace);
    writer_free(writer);
    return error;
}

/* Text may have any word at any offset, but has no NUL before it. */
static const char *advice_on(const struct content *content)
{
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (has_prefix(content->head + signatures[i].offset, signatures[i].bytes) &&
            (!signatures[i].offset || strlen(content->head) < signatures[i].offset))
            return signatures[i].advice;
    return NULL;
}

static int refuse(const struct content *content, const char *name)
{
    if (zlib_error(content->file) != Z_OK)
        return fail(-EINVAL, "%s is gzipped, and is cut short or damaged at its start", name);
    if (!content->head_size)
        return fail(-EINVAL, "%s is empty, and so is not a gputap recording", name);
    return fail(-EINVAL,
                "%s is not a gputap recording, nor a trace of torch.profiler's; `gputap record` "
                "makes one",
                name);
}

static int read_by_kind(struct content *content, const char *name, struct writer *writer)
{
    const char *text = content->head;
    bool is_recording = has_prefix(text, RECORDING_MAGIC);

    content->head_used = has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    text += content->head_used;
    text += strspn(text, " \t\r\n");
    if (!is_recording && advice_on(content))
        return fail(-EINVAL, "%s %s", name, advice_on(content));
    if (!is_recording && *text != '{' && *text != '[' && text != content->head + HEAD_BYTES)
        return refuse(content, name);

    FILE *input = fopencookie(content, "r", (cookie_io_functions_t){.read = read_content});
    if (!input)
        out_of_memory();

    int error = is_recording ? recording_read(input, name, writer->sink, writer->context)
                             : read_trace(content, input, name, writer);
    fclose(input);
    return error;
}

int input_read(const char *path, chunk_sink *sink, void *context)
{
    int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return fail(-errno, "cannot read %s: %s", path, strerror(errno));

    struct content content = {.file = gzdopen(fd, "r")};
    if (!content.file)
        out_of_memory();
    gzbuffer(content.file, ZLIB_BUFFER_BYTES);
    content.head_size = gzfread(content.head, 1, HEAD_BYTES, content.file);

    int error = zlib_error(content.file) == Z_ERRNO
                    ? fail(-EIO, "cannot read %s: %s", path, strerror(errno))
                    : read_by_kind(&content, path, &(struct writer){sink, context, .error = 0});
    gzclose(content.file);
    return error;
}
