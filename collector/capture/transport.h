/* How events get from agents to the collector: through BPF (usdt.h) or shared memory (rings.h). */
#pragma once

#include <gputap/events.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In the order of the choices of --transport. */
enum transport_choice {
    TRANSPORT_AUTO,
    TRANSPORT_BPF,
    TRANSPORT_MEMORY
};

/* `event` starts with a struct gputap_event, and lasts until the handler returns. */
typedef void event_handler(void *context, const void *event, size_t size);
typedef void losses_handler(void *context, uint32_t pid, const struct gputap_losses *losses);

struct transport {
    void *self;

    /*
     * Readable when the ring buffer should be drained soon. Most events do not wake it: also poll.
     */
    int descriptor;
    int poll_ms;

    /* Hands over a bounded number of events. Returns true if none is left. */
    bool (*drain)(void *self, event_handler *handler, void *context);

    /* Visits the running totals of each process that has lost anything. */
    void (*each_loss)(void *self, losses_handler *visit, void *context);
};
