/* The shared-memory transport: a socket at which agents hand in their rings, and those rings. */
#pragma once

#include "collector/capture/ring.h"
#include "collector/util/table.h"

struct rings {
    char *path, *variable; /* the socket, and the value of RING_VARIABLE that leads to it */
    int listener, epoll;
    size_t capacity;
    VEC(int) connections; /* connections whose ring is yet to come, oldest first */
    VEC(struct ring) open;
    struct table losses; /* by PID, of rings that are no longer open */
    uint64_t swept_ns;
    bool lacked_descriptors; /* and has said so */
};

/* Makes the socket, for the command's user alone. Returns 0 or -errno; rings_close follows both. */
int rings_open(struct rings *rings, const char *directory, unsigned requests);

struct transport rings_transport(struct rings *rings);

/* Lets the agents rest, and hands over their last events. After it, the losses are final. */
void rings_detach(struct rings *rings, event_handler *handler, void *context);

/* Also accepts one that is all zero. */
void rings_close(struct rings *rings);
