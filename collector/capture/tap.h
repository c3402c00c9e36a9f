/* The BPF programs, their attachments to a library's probes, and their ring buffer. */
#pragma once

#include <sys/types.h>

#include "collector/capture/transport.h"
#include "collector/util/vec.h"
#include "common/request.h"

enum provider {
    PROVIDER_GPUTAP,
    PROVIDER_PARCAGPU
};

enum {
    EVERY_PROCESS = -1
};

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

/*
 * Attaches to the probes in the open file `library`, as one process or every one runs it. For a
 * library that lacks provider gputap, it takes provider parcagpu.
 */
int tap_attach(struct tap *tap, int library, pid_t pid, struct attachment *attachment);
void tap_detach(struct attachment *attachment);

/* An agent repeats all its names from tap_attach until this, since it cannot tell that we are new.
 */
void tap_end_greeting(struct attachment *attachment);

/* For a process that has exited: each one that is kept makes reading the losses slower. */
void tap_forget_losses(const struct tap *tap, pid_t pid);

struct transport tap_transport(struct tap *tap);
