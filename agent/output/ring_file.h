/* Makes a memory file, such as a ring's, and passes it to a collector. No descriptor outlives a
 * call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>

struct file_offer {
    const char *path; /* of the collector's socket; NULL to pass the file to nobody */
    int socket_type;
    struct iovec greeting;
    size_t size;
    bool is_sparse; /* the caller takes each page before it touches it */
};

/* Maps zeroed memory that the collector gets too. Returns 0 or -errno. */
int file_offer_make(const struct file_offer *offer, void **memory);

/* The same for a ring. */
int ring_file_share(const char *path, size_t size, void **memory);

/* Whether nobody has the socket `path` any more. A collector that is stopped still has it. */
bool ring_file_is_abandoned(const char *path);
