#include "agent/output/ring_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/ring.h"

/* Never waits: the kernel queues the connection, and the packet, for a busy collector. */
static int connect_to(const char *path, int type)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (strlen(path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path));

    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && !connect(fd, (const struct sockaddr *)&address, sizeof address))
        return fd;

    int error = -errno;
    if (fd >= 0)
        close(fd);
    return error;
}

/* The pages are taken now, since a later shortage would be a SIGBUS. */
static int make_file(const struct file_offer *offer)
{
    struct rlimit limit;

    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < offer->size)
        return -EFBIG; /* trying would raise SIGXFSZ */

    int fd = memfd_create(offer->is_sparse ? "gputap-ledger" : "gputap-ring",
                          MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;
    if (!TEMP_FAILURE_RETRY(offer->is_sparse ? ftruncate(fd, (off_t)offer->size)
                                             : fallocate(fd, 0, 0, (off_t)offer->size)) &&
        !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
        return fd;

    int error = -errno;
    close(fd);
    return error;
}

static int send_file(int connection, int file, struct iovec greeting)
{
    union ring_ancillary ancillary = {.bytes = {0}};
    struct msghdr packet = {.msg_iov = &greeting,
                            .msg_iovlen = 1,
                            .msg_control = &ancillary,
                            .msg_controllen = CMSG_SPACE(sizeof file)};

    ancillary.first.cmsg_len = CMSG_LEN(sizeof file);
    ancillary.first.cmsg_level = SOL_SOCKET;
    ancillary.first.cmsg_type = SCM_RIGHTS;
    memcpy(ancillary.bytes + CMSG_LEN(0), &file, sizeof file);
    return sendmsg(connection, &packet, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static int share(int connection, int file, const struct file_offer *offer, void **memory)
{
    void *mapped = mmap(NULL, offer->size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

    if (mapped == MAP_FAILED)
        return -errno;

    int error = offer->path ? send_file(connection, file, offer->greeting) : 0;
    if (error)
        munmap(mapped, offer->size);
    else
        *memory = mapped;
    return error;
}

/* The file is made first: that takes a while, and a busy collector drops silent connections. */
int file_offer_make(const struct file_offer *offer, void **memory)
{
    int file = make_file(offer);
    int connection = offer->path ? connect_to(offer->path, offer->socket_type) : -1;
    int error = offer->path && connection < 0 ? connection
                : file < 0                    ? file
                                              : share(connection, file, offer, memory);

    if (file >= 0)
        close(file);
    if (connection >= 0)
        close(connection);
    return error;
}

int ring_file_share(const char *path, size_t size, void **memory)
{
    struct file_offer offer = {
        path, RING_SOCKET_TYPE, {RING_GREETING, sizeof RING_GREETING}, .size = size};

    return file_offer_make(&offer, memory);
}

/* Connecting with the wrong type shows if the collector's socket exists, and queues nothing. */
bool ring_file_is_abandoned(const char *path)
{
    int result = connect_to(path, SOCK_DGRAM);

    if (result >= 0)
        close(result);
    return result == -ECONNREFUSED || result == -ENOENT || result == -EACCES;
}
