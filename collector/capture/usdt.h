/* The BPF transport: the programs, their attachments to USDT probes, and their ring buffer. */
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
    struct links links, name_requests;
};

struct usdt_reader {
    enum provider provider;
    unsigned requests; /* enum request */
    struct bpf_object *object;
    struct ring_buffer *ring;
    event_handler *handler;
    void *context;
    size_t bytes_left; /* in this round of draining */
};

/* Set `provider` and `requests` first. Returns 0 or -errno. */
int usdt_open(struct usdt_reader *usdt);
void usdt_close(struct usdt_reader *usdt);

/* What to do about an error from usdt_open or usdt_attach. */
const char *usdt_advice(int error);

/*
 * Attaches to the probes in the open file `library`, as one process or every one runs it. For a
 * library that lacks provider gputap, it takes provider parcagpu.
 */
int usdt_attach(struct usdt_reader *usdt, int library, pid_t pid, struct attachment *attachment);
void usdt_detach(struct attachment *attachment);

/* An agent cannot tell that we are new, so it repeats its names from usdt_attach to this call. */
void usdt_end_name_request(struct attachment *attachment);

/* Drops an exited process's entry, since each entry makes reading the losses slower. */
void usdt_forget_losses(const struct usdt_reader *usdt, pid_t pid);

struct transport usdt_transport(struct usdt_reader *usdt);
