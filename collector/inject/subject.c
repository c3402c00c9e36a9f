#include "collector/inject/subject.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/file.h>
#include <unistd.h>

#include "collector/symbols/inspector.h"
#include "collector/util/files.h"
#include "collector/util/prefix.h"

#define TURN_PATIENCE_NS (10 * NS_PER_S)

enum {
    MOST_LIBC_BYTES = 16 << 20,
    STACK_START_FIELD = 28, /* of /proc/PID/stat */
};

int refuse(struct subject *subject, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!*subject->outcome.why)
        vsnprintf(subject->outcome.why, sizeof subject->outcome.why, format, arguments);
    va_end(arguments);
    return REFUSED;
}

size_t subject_read(const struct subject *subject, uint64_t address, void *data, size_t size)
{
    ssize_t got = pread(subject->memory, data, size, (off_t)address);

    return got < 0 ? 0 : (size_t)got;
}

bool subject_write(const struct subject *subject, uint64_t address, const void *data, size_t size)
{
    return pwrite(subject->memory, data, size, (off_t)address) == (ssize_t)size;
}

uint64_t subject_word(const struct subject *subject, uint64_t address)
{
    uint64_t word;

    return subject_read(subject, address, &word, sizeof word) == sizeof word ? word : 0;
}

bool subject_is_in(const struct subject *subject, const struct mapping *code, uint64_t address)
{
    const struct mapping *found = code ? maps_find(&subject->maps, address) : NULL;

    return found && found->inode == code->inode && found->device == code->device;
}

/* Two collectors take turns, so that the second finds the first one's agent. */
static int open_memory(struct subject *subject)
{
    uint64_t deadline_ns = now_ns() + TURN_PATIENCE_NS;
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/mem", subject->pid);
    subject->memory = open(path, O_RDWR | O_CLOEXEC);
    if (subject->memory < 0)
        return refuse(subject,
                      "cannot open its memory: %s; run gputap with sudo, or with the capabilities "
                      "SYS_PTRACE and DAC_OVERRIDE, and see that kernel.yama.ptrace_scope is not 3",
                      strerror(errno));
    while (flock(subject->memory, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        if (now_ns() > deadline_ns)
            return refuse(subject, "another gputap is injecting into it");
        sleep_ns(10 * NS_PER_MS);
    }
    return 0;
}

static int read_maps(struct subject *subject)
{
    int error = maps_read_in_task(&subject->maps, subject->pid);

    if (error == -ESRCH) /* as for a thread of the kernel */
        return HAS_NO_DRIVER;
    if (error)
        return refuse(subject, "cannot read its mappings: %s; run gputap with sudo",
                      strerror(-error));
    if (has_agent(&subject->maps))
        return HAS_AGENT;
    return maps_find_file(&subject->maps, "libcuda.so") ? 0 : HAS_NO_DRIVER;
}

static bool is_libc(const struct mapping *mapping)
{
    const char *name = basename(mapping->path);

    return has_prefix(name, "libc.so.6") || has_prefix(name, "libc-2.");
}

static int find_libc(struct subject *subject)
{
    vec_each (mapping, &subject->maps) {
        const struct mapping *first = subject->libc_code;

        if (!is_libc(mapping))
            continue;
        if (first && first->start - first->offset != mapping->start - mapping->offset)
            return refuse(subject, "it has loaded more than one C library; " RESTART_ADVICE);
        subject->libc_code = first ?: mapping;
    }
    if (!subject->libc_code)
        return refuse(subject, "it is linked statically, or to another C library than glibc, such "
                               "as musl; libgputap.so needs glibc");

    int error = inspect_libc(subject->libc_code, subject->pid, &subject->libc);
    if (error == -ENOEXEC)
        return refuse(subject, "its C library is not a 64-bit one, or is damaged");
    if (error)
        return refuse(subject, "cannot read its C library: %s", strerror(-error));

    const struct libc_places *libc = &subject->libc;
    if (!libc->dlopen || !libc->dlclose || !libc->dlsym || !libc->dlerror ||
        !libc->pthread_create || !libc->pthread_detach || !libc->errno_location || !libc->munmap)
        return refuse(subject, "its glibc is older than 2.34, which libgputap.so needs");
    return 0;
}

static int find_instructions(struct subject *subject)
{
    static const uint8_t system_call[] = {0x0f, 0x05, 0xc3};
    static const uint8_t signal_return[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
    uint64_t start = subject->libc_code->start;
    size_t size = MIN(subject->libc_code->end - start, MOST_LIBC_BYTES);
    uint8_t *code = allocate(size, 1);

    size = subject_read(subject, start, code, size);

    const uint8_t *call = memmem(code, size, system_call, sizeof system_call);
    const uint8_t *end = memmem(code, size, signal_return, sizeof signal_return);
    if (call && end) {
        subject->system_call = start + (uint64_t)(call - code);
        subject->signal_return = start + (uint64_t)(end - code);
    }
    free(code);
    return subject->system_call ? 0 : refuse(subject, "its C library is not one for x86-64");
}

/* In a program that is not position-independent, a function's address can be a stub's. */
static uint64_t follow_stub(const struct subject *subject, uint64_t address)
{
    static const uint8_t landing_pad[] = {0xf3, 0x0f, 0x1e, 0xfa}, jump[] = {0xff, 0x25};
    uint8_t code[16] = {0};
    int32_t distance;

    subject_read(subject, address, code, sizeof code);

    size_t at = memcmp(code, landing_pad, sizeof landing_pad) == 0 ? sizeof landing_pad : 0;
    at += code[at] == 0xf2; /* the prefix `bnd` */
    if (memcmp(code + at, jump, sizeof jump) != 0)
        return address;
    memcpy(&distance, code + at + sizeof jump, sizeof distance);
    return subject_word(subject, address + at + sizeof jump + sizeof distance + (uint64_t)distance);
}

static int find_loader_and_allocator(struct subject *subject)
{
    uint64_t allocator = follow_stub(subject, subject_word(subject, subject->libc.malloc_pointer));
    const struct mapping *code = maps_find(&subject->maps, allocator);

    subject->loader_code = maps_find_file(&subject->maps, "ld-linux-x86-64.so");
    if (!code || !subject->loader_code || !subject_word(subject, subject->libc.loader_pointer))
        return refuse(subject, "its allocator or its dynamic loader cannot be found");
    subject->allocator_code = subject_is_in(subject, subject->libc_code, allocator) ? NULL : code;
    if (maps_find_file(&subject->maps, "libtsan"))
        return refuse(subject, "it runs under ThreadSanitizer, which must see every thread start");
    return 0;
}

static uint64_t read_stack_top(pid_t pid)
{
    char text[1024];

    read_proc(pid, "stat", text, sizeof text);

    const char *at = strrchr(text, ')'); /* which ends the second field */
    for (int field = 2; at && field < STACK_START_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

/* The mappings are read again once the memory is open, so that both are of the same program. */
int subject_open(struct subject *subject)
{
    int error = read_maps(subject) ?: open_memory(subject) ?: read_maps(subject);

    subject->main_stack_top = read_stack_top(subject->pid);
    error = error ?: find_libc(subject) ?: find_instructions(subject);
    return error ?: find_loader_and_allocator(subject);
}
