#include "collector/symbols/opener.h"

#include <elf.h>
#include <grp.h>
#include <poll.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <unistd.h>

#include "collector/util/files.h"
#include "collector/util/helper.h"
#include "collector/util/sandbox.h"
#include "collector/util/vec.h"

struct offered {
    char *path; /* or NULL, before the offer */
    int file, root;
};

static bool take_offer(struct offered *modules)
{
    struct module_offer offer = {0};
    int root;

    if (packet_receive(HELPER_SOCKET, &offer, sizeof offer, &root, 0) <= 0 ||
        offer.module >= MAX_MODULES)
        return false;
    offer.file.path[sizeof offer.file.path - 1] = '\0';
    modules[offer.module] = (struct offered){format_text("%s", offer.file.path),
                                             mapped_file_open(&offer.file, root), root};
    return true;
}

/* The reader chose the path, so it gets only ELF files, and only those that any user may read. */
static int open_debug_file(int root, const char *path)
{
    char magic[SELFMAG];

    setfsgid(NOBODY);
    setfsuid(NOBODY);

    int fd = open_in_root(root, path);
    act_as_self();
    if (fd < 0 || (pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0))
        return fd;
    close(fd);
    return -ENOEXEC;
}

static bool answer_reader(int reader, struct offered *modules)
{
    struct file_request request = {0};

    if (packet_receive(reader, &request, sizeof request - 1, NULL, 0) <= 0 ||
        request.module >= MAX_MODULES || !modules[request.module].path)
        return false;

    struct offered *module = &modules[request.module];
    int fd = *request.path ? open_debug_file(module->root, request.path) : module->file;
    int error = packet_send(reader, module->path, strlen(module->path) + 1, fd, 0);
    if (fd >= 0)
        close(fd);
    if (!*request.path)
        module->file = -1;
    return !error;
}

static void open_files(void)
{
    static struct offered modules[MAX_MODULES];
    struct pollfd waits[] = {{HELPER_SOCKET, POLLIN, 0}, {-1, POLLIN, 0}};
    char nothing;

    setgroups(0, NULL);
    if (packet_receive(HELPER_SOCKET, &nothing, 1, &waits[1].fd, 0) <= 0)
        return;
    /* Offers come first, since each was sent before the reader could ask for its module. */
    while (poll(waits, COUNT_OF(waits), -1) > 0 &&
           (poll(waits, 1, 0) ? take_offer(modules) : answer_reader(waits[1].fd, modules)))
        ;
}

HELPER_MAIN(SYMBOL_OPENER, open_files)
