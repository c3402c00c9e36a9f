/* Reads one agent's shared-memory ring, in which any byte may change at any moment. */
#pragma once

#include "collector/capture/transport.h"
#include "common/ring.h"

struct ring {
    uint32_t pid;
    struct ring_control *control;
    const char *data;
    size_t capacity;
    uint64_t read;              /* bytes so far */
    uint64_t messages, kernels; /* handed over so far */
    bool is_damaged;            /* nothing more is read from it */
};

/* Refuses a file that could make us fault. The caller still closes it. Returns 0 or -errno. */
int ring_map(struct ring *ring, int file, size_t capacity, uint32_t pid);

/* Lets the agent rest, and gives the ring's memory back. */
void ring_unmap(struct ring *ring);

/* Hands over events of about `most_bytes` at most. Returns true if none is left. */
bool ring_drain(struct ring *ring, size_t most_bytes, event_handler *handler, void *context);

/* Whether some message is neither handed over nor dropped, as when a thread is writing it. */
bool ring_is_busy(const struct ring *ring);

/* Adds what was dropped. With `is_final`, adds all that was offered and not handed over. */
void ring_add_losses(const struct ring *ring, bool is_final, struct gputap_losses *losses);
