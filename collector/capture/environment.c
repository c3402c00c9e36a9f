#include "collector/capture/environment.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "collector/symbols/inspector.h"
#include "collector/util/files.h"

enum {
    ENVIRONMENT_BYTES = 1 << 20,
    MOST_VARIABLES = 16384,
    PIECE_BYTES = 256, /* a power of two, so that no piece crosses into another page */
    KNOWN_LIBRARIES = 64,
};

/* A C library that a helper has looked into. Most of a node's processes share a few of them. */
struct known_library {
    struct {
        uint64_t device, inode, offset, size;
    } code;
    uint64_t distance; /* from the start of its code to its pointer to `environ` */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_library known_libraries[KNOWN_LIBRARIES]; /* by inode, under the lock */

/* A new title fills the space with NULs or blanks, or ends in the middle of a variable. */
static bool is_overwritten(const struct environment *environment)
{
    const char *end = environment->text + environment->size;

    for (const char *at = environment->text; at < end; at += strlen(at) + 1)
        if (at[strcspn(at, "= ")] != '=' && at + strlen(at) < end)
            return true;
    return !environment->size;
}

static bool read_pointer(int memory, uint64_t address, uint64_t *pointer)
{
    return pread(memory, pointer, sizeof *pointer, (off_t)address) == sizeof *pointer;
}

static bool append_string(struct bytes *text, int memory, uint64_t address)
{
    char piece[PIECE_BYTES];

    while (text->count < ENVIRONMENT_BYTES) {
        ssize_t size = pread(memory, piece, PIECE_BYTES - address % PIECE_BYTES, (off_t)address);
        if (size <= 0)
            return false;

        size_t length = strnlen(piece, (size_t)size);
        bytes_put(text, piece, length);
        if (length < (size_t)size)
            break;
        address += length;
    }
    bytes_put(text, "", 1);
    return true;
}

/* `address` is that of a pointer to the C library's `environ`. */
static int read_variables(struct bytes *text, int memory, uint64_t address)
{
    uint64_t list, variable;

    if (!read_pointer(memory, address, &address) || !read_pointer(memory, address, &list))
        return -EFAULT;
    for (size_t i = 0; list && i < MOST_VARIABLES && text->count < ENVIRONMENT_BYTES; i++) {
        if (!read_pointer(memory, list + i * sizeof variable, &variable) ||
            (variable && !append_string(text, memory, variable)))
            return -EFAULT;
        if (!variable)
            break;
    }
    return 0;
}

/* As inspect_environ, but a library that is known needs no helper. */
static int find_environ(const struct mapping *libc, pid_t pid, uint64_t *address)
{
    struct known_library *slot = &known_libraries[libc->inode % KNOWN_LIBRARIES];
    struct known_library library = {
        .code = {libc->device, libc->inode, libc->offset, libc->end - libc->start}};

    pthread_mutex_lock(&lock);

    bool is_known = memcmp(&slot->code, &library.code, sizeof library.code) == 0;
    *address = libc->start + slot->distance;
    pthread_mutex_unlock(&lock);

    int error = is_known ? 0 : inspect_environ(libc, pid, address);
    if (error)
        return error;
    library.distance = *address - libc->start;
    pthread_mutex_lock(&lock);
    *slot = library;
    pthread_mutex_unlock(&lock);
    return 0;
}

int environment_read_present(struct environment *environment, pid_t pid, const struct maps *maps)
{
    const struct mapping *libc = maps_find_file(maps, "libc.so") ?: maps_find_file(maps, "libc-2.");
    struct bytes text = {0};
    uint64_t address = 0;
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/mem", pid);

    /* Opened first: it stays with this program, and so cannot lead into a setuid one after it. */
    int memory = open(path, O_RDONLY | O_CLOEXEC);
    if (memory < 0)
        return -errno;

    int error = libc ? find_environ(libc, pid, &address) : -ENOEXEC;
    error = error ?: read_variables(&text, memory, address);
    close(memory);
    if (!error) {
        bytes_put(&text, "", 1);
        free(environment->text);
        *environment = (struct environment){(char *)text.at, text.count - 1, .is_present = true};
    } else {
        vec_free(&text);
    }
    return error;
}

void environment_read(struct environment *environment, pid_t pid, const struct maps *maps)
{
    char *text = reallocate(NULL, ENVIRONMENT_BYTES, 1);
    ssize_t size = read_proc(pid, "environ", text, ENVIRONMENT_BYTES);

    *environment = (struct environment){reallocate(text, (size_t)MAX(size, 0) + 1, 1),
                                        (size_t)MAX(size, 0), .error = (int)MIN(size, 0)};
    if (!environment->error && is_overwritten(environment))
        environment->error = environment_read_present(environment, pid, maps);
}

const char *environment_get(const struct environment *environment, const char *name)
{
    size_t length = strlen(name);

    for (const char *at = environment->text; at < environment->text + environment->size;
         at += strlen(at) + 1)
        if (strncmp(at, name, length) == 0 && at[length] == '=')
            return at + length + 1;
    return "";
}
