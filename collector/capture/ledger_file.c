#include "collector/capture/ledger_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/util/alloc.h"

enum {
    SITES_AT_ONCE = 256
};

/* Returns false for the site that ends those in use. */
static bool read_site(const char *site, count_handler *visit, void *context)
{
    struct gputap_count count;
    uint64_t sent;

    memcpy(&count.site, site + LEDGER_KEY_AT, sizeof count.site);
    memcpy(&count.launches, site + LEDGER_LAUNCHES_AT, sizeof count.launches);
    memcpy(&sent, site + LEDGER_SENT_AT, sizeof sent);
    if (count.launches <= sent)
        return count.launches || count.site.id;
    count.launches -= sent;
    visit(context, &count);
    return true;
}

static void read_region(int file, off_t offset, count_handler *visit, void *context)
{
    static char sites[SITES_AT_ONCE][LEDGER_SITE_BYTES];

    for (off_t end = offset + LEDGER_REGION_BYTES; offset < end; offset += (off_t)sizeof sites) {
        if (pread(file, sites, sizeof sites, offset) != sizeof sites)
            return;
        for (size_t i = 0; i < SITES_AT_ONCE; i++)
            if (!read_site(sites[i], visit, context))
                return;
    }
}

bool ledger_file_read(int file, uint64_t instance, count_handler *visit, void *context)
{
    struct ledger_header header;

    if (pread(file, &header, sizeof header, 0) != sizeof header || header.instance != instance)
        return false;
    for (off_t region = 0; region < MIN((off_t)header.regions, LEDGER_REGIONS); region++)
        read_region(file, LEDGER_HEADER_BYTES + region * LEDGER_REGION_BYTES, visit, context);
    return header.is_complete;
}

void ledger_file_read_variables(int file, struct environment *environment)
{
    char *text = allocate(LEDGER_VARIABLES_BYTES + 1, 1);
    ssize_t size =
        pread(file, text, LEDGER_VARIABLES_BYTES, offsetof(struct ledger_header, variables));

    *environment = (struct environment){.text = text, .size = (size_t)MAX(size, 0)};
}

/* All memory files are on one device. Asking in this way waits for no file server. */
static bool is_memory_file(int handle)
{
    int own = memfd_create("", MFD_CLOEXEC);
    struct statx ours, theirs;
    bool is_alike = !statx(own, "", AT_EMPTY_PATH, 0, &ours) &&
                    !statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &theirs) &&
                    ours.stx_dev_major == theirs.stx_dev_major &&
                    ours.stx_dev_minor == theirs.stx_dev_minor;

    if (own >= 0)
        close(own);
    return is_alike;
}

/*
 * The process may have any file at that address, so it is opened only once it is known for memory.
 */
static void search(struct task *task)
{
    struct ledger_search *self = (struct ledger_search *)task;
    char path[80];

    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, self->pid, self->address,
             self->address + LEDGER_BYTES);

    int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return;
    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    if (is_memory_file(handle))
        self->file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    close(handle);
}

static void close_file(struct task *task)
{
    const struct ledger_search *self = (struct ledger_search *)task;

    if (self->file >= 0)
        close(self->file);
}

struct ledger_search *ledger_search_start(pid_t pid, uint64_t address)
{
    struct ledger_search *self = allocate(1, sizeof *self);

    *self = (struct ledger_search){{.work = search, .clear = close_file}, pid, address, -1};
    task_start_for(&self->task, pid);
    return self;
}

int ledger_search_file(const struct ledger_search *search)
{
    return search && task_is_done(&search->task) ? search->file : -1;
}
