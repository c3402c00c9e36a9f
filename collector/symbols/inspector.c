#include "collector/symbols/inspector.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "collector/util/files.h"
#include "collector/util/helper.h"
#include "collector/util/sandbox.h"

#define INSPECTOR "gputap-inspect"

enum {
    MOST_SITES = 256,
    MOST_TEXT = 4096,
    MOST_CPU_SECONDS = 2,
};

enum topic {
    PROBES,
    LIBC,
    TEXT
};

/*
 * It may come with the open file. Two packets answer it. The first, from before the sandbox, is an
 * errno value and an O_PATH descriptor. The second is the result; a damaged file gets none.
 */
struct question {
    uint64_t topic;
    uint64_t offset; /* in the file, of the mapping's start */
    struct mapped_file file;
};

/* The page that the kernel will put a probe into must be in memory: see capture/attacher.h. */
static void answer_probes(Elf *elf, int file)
{
    static struct probe_site sites[MOST_SITES];
    int count = notes_read_probes(elf, sites, MOST_SITES);
    char byte;

    for (int i = 0; i < count; i++)
        if (pread(file, &byte, 1, (off_t)sites[i].offset) != 1)
            return;
    if (count >= 0) /* a packet cannot be empty */
        packet_send(HELPER_SOCKET, sites, MAX(count * sizeof *sites, 1), -1, 0);
}

static void answer_libc(Elf *elf, const struct question *question)
{
    struct libc_places places;

    if (libc_find_places(elf, question->file.start - question->offset, &places))
        packet_send(HELPER_SOCKET, &places, sizeof places, -1, 0);
}

static void answer_text(int file)
{
    char text[MOST_TEXT] = "";
    ssize_t size = pread(file, text, sizeof text, 0);

    if (size >= 0)
        packet_send(HELPER_SOCKET, text, MAX(size, 1), -1, 0);
}

static int open_subject(const struct question *question)
{
    int root = open_root_of(question->file.pid);

    if (root < 0)
        return root;

    int file = question->topic == TEXT ? open_in_root(root, question->file.path)
                                       : mapped_file_open(&question->file, root);
    close(root);
    return file;
}

static void answer(void)
{
    struct question question = {0};
    char link[32];
    int file;

    if (packet_receive(HELPER_SOCKET, &question, sizeof question, &file, 0) <= 0)
        return;
    question.file.path[sizeof question.file.path - 1] = '\0';
    file = file < 0 ? open_subject(&question) : file;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);

    int path = file < 0 ? -1 : open(link, O_PATH), error = file < 0 ? file : path < 0 ? -errno : 0;
    setrlimit(RLIMIT_CPU, &(struct rlimit){MOST_CPU_SECONDS, MOST_CPU_SECONDS});
    if (packet_send(HELPER_SOCKET, &error, sizeof error, path, 0) || error || !sandbox_enter())
        return;
    elf_version(EV_CURRENT);
    if (question.topic == PROBES)
        answer_probes(elf_begin(file, ELF_C_READ, NULL), file);
    else if (question.topic == LIBC)
        answer_libc(elf_begin(file, ELF_C_READ, NULL), &question);
    else
        answer_text(file);
}

HELPER_MAIN(INSPECTOR, answer)

struct inquiry {
    enum topic topic;
    const struct mapping *mapping;
    pid_t pid;
    int file;  /* or -1, for the helper to open it */
    int *path; /* gets the O_PATH descriptor; may be NULL */
};

/* Returns the size of the result, or -errno. */
static ssize_t ask(struct inquiry inquiry, void *result, size_t size)
{
    struct question question = {inquiry.topic, inquiry.mapping->offset, {0}};
    struct helper helper = {0};
    int error = 0;

    mapped_file_set(&question.file, inquiry.mapping, inquiry.pid);

    ssize_t got = helper_start(&helper, INSPECTOR);
    got = got ?: packet_send(helper.socket, &question, sizeof question, inquiry.file, 0);
    got = got ?: helper_await(&helper, &error, sizeof error, inquiry.path, NO_TIME_LIMIT);
    if (got > 0)
        got = error ?: helper_await(&helper, result, size, NULL, NO_TIME_LIMIT);
    helper_kill(&helper, 0);
    return got == -EPIPE ? -ENOEXEC : got;
}

static int ask_for_probes(struct inquiry inquiry, struct probed_file *library)
{
    struct probe_site *sites = allocate(MOST_SITES, sizeof *sites);

    *library = (struct probed_file){.path = -1};
    inquiry.path = &library->path;

    ssize_t size = ask(inquiry, sites, MOST_SITES * sizeof *sites);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *sites; i++) {
        if (probe_site_is_sound(&sites[i]))
            vec_push(&library->sites, sites[i]);
        else
            size = -ENOEXEC;
    }
    free(sites);
    return (int)MIN(size, 0);
}

int inspect_probes(const struct mapping *mapping, pid_t pid, struct probed_file *library)
{
    return ask_for_probes((struct inquiry){PROBES, mapping, pid, .file = -1}, library);
}

int inspect_probes_of(int file, struct probed_file *library)
{
    return ask_for_probes((struct inquiry){PROBES, &(struct mapping){.path = ""}, .file = file},
                          library);
}

void probed_file_free(struct probed_file *library)
{
    if (library->path >= 0)
        close(library->path);
    vec_free(&library->sites);
}

int inspect_libc(const struct mapping *libc, pid_t pid, struct libc_places *places)
{
    ssize_t size = ask((struct inquiry){LIBC, libc, pid, .file = -1}, places, sizeof *places);

    return size == sizeof *places ? 0 : size < 0 ? (int)size : -ENOEXEC;
}

int inspect_environ(const struct mapping *libc, pid_t pid, uint64_t *address)
{
    struct libc_places places = {0};
    int error = inspect_libc(libc, pid, &places);

    if (error)
        return error;
    *address = places.environ_pointer;
    return *address ? 0 : -ENOEXEC;
}

int inspect_text(pid_t pid, const char *path, char *text, size_t size)
{
    struct mapping file = {.path = (char *)path};
    ssize_t length = ask((struct inquiry){TEXT, &file, pid, .file = -1}, text, size - 1);

    text[MAX(length, 0)] = '\0';
    return (int)MIN(length, 0);
}
