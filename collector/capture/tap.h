/* The BPF programs, their attachments to a library's probes, and their ring buffer. */
#pragma once

#include <gputap/events.h>
#include <sys/types.h>

#include "collector/util/vec.h"

enum provider {
    PROVIDER_GPUTAP,
    PROVIDER_PARCAGPU
};

/* What a collector can ask of an agent, each through a probe's semaphore. */
enum request {
    REQUEST_ALL = 1 << 0,
    REQUEST_TIMELINE = 1 << 1,
    REQUEST_PC_SAMPLING = 1 << 2,
};

enum {
    EVERY_PROCESS = -1
};

typedef void event_handler(void *context, const void *event, size_t size);
typedef void losses_handler(void *context, uint32_t pid, const struct gputap_losses *losses);

struct links {
    VEC_FIELDS(struct bpf_link *);
};

struct attachment {
    struct links links, greetings;
};

struct tap {
    enum provider provider;
    unsigned requests; /* enum request */
    struct bpf_object *object;
    struct ring_buffer *ring;
    event_handler *handler;
    void *context;
    size_t bytes_left; /* in this round of draining */
};

/* Set `provider` and `requests` first. Returns 0 or -errno. */
int tap_open(struct tap *tap);
void tap_close(struct tap *tap);

/* What to do about an error from tap_open or tap_attach. */
const char *tap_advice(int error);

/* Attaches to the probes in the open file `library`, as one process or every one runs it. */
int tap_attach(struct tap *tap, int library, pid_t pid, struct attachment *attachment);
void tap_detach(struct attachment *attachment);

/* An agent repeats all its names from tap_attach until this, since it cannot tell that we are new.
 */
void tap_end_greeting(struct attachment *attachment);

/* Becomes readable when events should be drained soon. Most do not wake it, so also poll. */
int tap_descriptor(const struct tap *tap);

/* Hands over a bounded number of events. Returns true if the ring buffer is now empty. */
bool tap_drain(struct tap *tap, event_handler *handler, void *context);

/* Visits the running totals of each process that has lost anything. */
void tap_each_loss(const struct tap *tap, losses_handler *visit, void *context);
