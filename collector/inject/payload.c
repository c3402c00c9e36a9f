#include "collector/inject/payload.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collector/capture/library.h"
#include "collector/util/prefix.h"

#ifdef __x86_64__

enum {
    DRIVER_NOT_INITIALIZED = 3
};

static int add_library(struct payload *payload, struct subject *subject, const char *path,
                       const char *name)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (file < 0 || fstat(file, &status))
        return refuse(subject, "cannot read %s: %s", path, strerror(errno));

    size_t size = (size_t)status.st_size;
    const void *contents = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (contents == MAP_FAILED)
        return refuse(subject, "cannot read %s: %s", path, strerror(errno));
    close(file);
    vec_push(payload, (struct library){format_text("%s", name), contents, size, .fd = -1});
    payload->largest_bytes = MAX(payload->largest_bytes, size);
    return 0;
}

/*
 * The injector loads the agent itself, where it stays idle, to learn which liburcu goes with it.
 * Some builds of liburcu's other libraries need the common one, so that is loaded first.
 */
int payload_read(struct payload *payload, struct subject *subject)
{
    char *path = library_find();
    struct link_map *agent = NULL;
    void *handle = path ? dlopen(path, RTLD_NOW) : NULL;
    int error = 0;

    free(path);
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &agent) || !agent)
        return refuse(subject, "%s", dlerror() ?: NO_LIBRARY_ADVICE);
    for (int pass = 0; pass < 2; pass++) {
        for (const struct link_map *each = agent; each && !error; each = each->l_next) {
            const char *name = basename(each->l_name);
            if (has_prefix(name, "liburcu") && has_prefix(name, "liburcu-common") == (pass == 0))
                error = add_library(payload, subject, each->l_name, name);
        }
    }
    return error ?: add_library(payload, subject, agent->l_name, "libgputap.so");
}

static uint64_t put_text(struct loader *loader, const char *text)
{
    return loader_put(loader, text, strlen(text) + 1);
}

/* The agent's threads inherit their processors from the loader, and that from the borrowed one. */
static void settle_in(struct loader *loader)
{
    cpu_set_t processors;

    loader_system_call(loader, SYS_prctl, PR_SET_NAME, put_text(loader, "gputap-loader"), 0);
    if (!sched_getaffinity(loader->subject->pid, sizeof processors, &processors))
        loader_system_call(loader, SYS_sched_setaffinity, 0, sizeof processors,
                           loader_put(loader, &processors, sizeof processors));
}

/*
 * An agent that came before cuInit could meet the driver half started, or be joined by a second one
 * from CUDA_INJECTION64_PATH. In a forked child of a CUDA process the driver gives the same answer.
 */
static int check_driver(struct loader *loader)
{
    const struct libc_places *libc = &loader->subject->libc;
    int64_t driver =
        loader_call(loader, libc->dlopen, put_text(loader, DRIVER_SONAME), RTLD_LAZY | RTLD_NOLOAD);

    if (driver <= 0)
        return loader->is_lost ? REFUSED : HAS_NO_DRIVER;

    int64_t count_devices =
        loader_call(loader, libc->dlsym, (uint64_t)driver, put_text(loader, "cuDeviceGetCount"));
    int result = count_devices > 0
                     ? (int)loader_call(loader, (uint64_t)count_devices, loader->buffer, 0)
                     : DRIVER_NOT_INITIALIZED;
    loader_call(loader, libc->dlclose, (uint64_t)driver, 0);
    if (result == DRIVER_NOT_INITIALIZED)
        return HAS_NOT_STARTED_CUDA;
    return result ? refuse(loader->subject, "its CUDA driver answers with error %d", result) : 0;
}

/*
 * glibc takes two paths that read alike for the same library. One through the loader's own thread
 * is like none that the program will use, and tells the agent that it comes late (agent/inject.c).
 */
static int find_own_directory(struct loader *loader, char *directory, size_t size)
{
    uint64_t link = put_text(loader, "/proc/thread-self");
    int64_t length = loader_system_call(loader, SYS_readlink, link, link, size - 1);

    if (length <= 0 || (uint64_t)length >= size)
        return refuse(loader->subject, "it has no /proc of its own, through which to load a "
                                       "library from memory");
    directory[subject_read(loader->subject, link, directory, (size_t)length)] = '\0';
    return 0;
}

static int send_library(struct loader *loader, struct library *library)
{
    int64_t result = library->fd = loader_system_call(
        loader, SYS_memfd_create, put_text(loader, library->name), MFD_CLOEXEC, 0);

    if (result >= 0)
        result =
            loader_system_call(loader, SYS_write, (uint64_t)library->fd,
                               loader_put(loader, library->contents, library->size), library->size);
    if (result == (int64_t)library->size)
        return 0;
    return refuse(loader->subject, "it cannot keep %s in its memory: %s", library->name,
                  strerror(result < 0 ? (int)-result : EFBIG));
}

static int open_library(struct loader *loader, struct library *library, const char *directory)
{
    const struct libc_places *libc = &loader->subject->libc;
    char path[96], why[256] = "";

    snprintf(path, sizeof path, "/proc/%s/fd/%" PRId64, directory, library->fd);
    library->handle = loader_call(loader, libc->dlopen, put_text(loader, path), RTLD_NOW);
    if (library->handle > 0)
        return 0;
    subject_read(loader->subject, (uint64_t)loader_call(loader, libc->dlerror, 0, 0), why,
                 sizeof why - 1);
    return refuse(loader->subject, "it cannot load %s: %s", library->name, why);
}

/* The descriptors stay open until the last library is loaded, so that no two have one path. */
int payload_load(struct payload *payload, struct loader *loader)
{
    char directory[48];

    settle_in(loader);

    int error = check_driver(loader) ?: find_own_directory(loader, directory, sizeof directory);
    vec_each (library, payload)
        error = error ?: send_library(loader, library);
    vec_each (library, payload)
        error = error ?: open_library(loader, library, directory);
    vec_each (library, payload) {
        if (library->fd >= 0)
            loader_system_call(loader, SYS_close, (uint64_t)library->fd, 0, 0);
        if (error && library->handle > 0)
            loader_call(loader, loader->subject->libc.dlclose, (uint64_t)library->handle, 0);
    }
    return error;
}

#endif
