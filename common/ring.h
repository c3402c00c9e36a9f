/*
 * The shared-memory transport, for a collector that may not use BPF.
 *
 * Each agent makes a ring of its own, in a memory file that is sealed against a change of size. It
 * passes the file to the collector's Unix socket, and closes both. So the program holds no
 * descriptor, neither side can make the other fault, and the kernel tells the collector the PID.
 *
 * Any thread of the agent reserves room, fills it and then sets the record's stamp. The collector
 * reads records in order for as long as their stamps are right. Neither trusts what the other
 * wrote.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "common/base.h"
#include "common/request.h"

/* Its value is REQUESTS:PATH, a decimal set of enum request and the collector's socket. */
#define RING_VARIABLE "GPUTAP_RING"
#define RING_SOCKET_TYPE SOCK_SEQPACKET

/* The one packet that an agent sends, with the file. It must change when this layout does. */
#define RING_GREETING "gputap ring 1"

enum {
    RING_DATA_OFFSET = 64 << 10 /* a whole number of pages on any machine */
};

struct ring_tally {
    _Atomic uint64_t messages, kernels;
};

/* Starts the file. */
struct ring_control {
    /* The agent's. A message is offered before all else, so none can go missing uncounted. */
    struct ring_tally offered, dropped;
    char rest_of_cache_line[128 - 2 * sizeof(struct ring_tally)];

    /* The collector's. */
    _Atomic uint64_t read;  /* bytes so far */
    _Atomic uint32_t pulse; /* rises while it runs */
    _Atomic uint32_t is_closed;
};

/* Precedes each message. It never wraps around the end of the ring, though the message may. */
struct ring_record {
    _Atomic uint64_t stamp;
    _Atomic uint32_t size;
    _Atomic uint32_t dropped_before; /* messages */
};

/* For the one descriptor that goes with the greeting, and the sender's identity. */
union ring_ancillary {
    struct cmsghdr first;
    char bytes[CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(struct ucred))];
};

/* A power of two. */
static inline size_t ring_capacity(unsigned requests)
{
    return requests & (REQUEST_ALL | REQUEST_TIMELINE) ? 64 << 20 : 16 << 20;
}

static inline size_t ring_room_for(size_t message_size)
{
    return sizeof(struct ring_record) + roundup(message_size, sizeof(struct ring_record));
}

/* Differs in each lap, and from any count, time or address that an old message left there. */
static inline uint64_t ring_stamp(uint64_t position)
{
    return position ^ UINT64_C(0xa5c3d2e1f0968778);
}
