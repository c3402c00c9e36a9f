/* The BPF transport: the programs, their attachments to USDT probes, and their ring buffer. */
#pragma once

#include <sys/types.h>

#include "collector/capture/transport.h"
#include "collector/capture/uprobe.h"
#include "collector/symbols/inspector.h"
#include "collector/util/shelf.h"
#include "common/request.h"

enum provider {
    PROVIDER_GPUTAP,
    PROVIDER_PARCAGPU
};

struct probe_link {
    struct uprobe uprobe;
    bool *spec_is_taken; /* in the reader */
};

struct links {
    VEC_FIELDS(struct probe_link);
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
    bool *taken_specs; /* the entries of the BPF map of probes' arguments that are in use */
    uint32_t next_spec;
};

/* Set `provider` and `requests` first. Returns 0 or -errno. */
int usdt_open(struct usdt_reader *usdt);
void usdt_close(struct usdt_reader *usdt);

/* What to do about an error from usdt_open or usdt_attach. */
const char *usdt_advice(int error);

/*
 * Attaches to the probes in a library, as one process or every one runs it. For a library that
 * lacks provider gputap, it takes provider parcagpu. Only one thread at a time may attach or
 * remove.
 */
int usdt_attach_sites(struct usdt_reader *usdt, const struct probed_file *library, pid_t pid,
                      struct attachment *attachment);

/* The same for an open file of the collector's own. It waits for the inspector. */
int usdt_attach(struct usdt_reader *usdt, int library, pid_t pid, struct attachment *attachment);

/* Adds one request, and that for names, in a process that is attached to already. */
int usdt_attach_request(struct usdt_reader *usdt, const struct probed_file *library, pid_t pid,
                        enum request request, struct attachment *attachment);

/* Does not wait for the kernel to remove the probes; helpers_reap can. */
void usdt_detach(struct attachment *attachment);

/* An agent cannot tell that we are new, so it repeats its names from usdt_attach to this call. */
void usdt_end_name_request(struct attachment *attachment);

/* Takes the first links out of a list: as many as the kernel can remove side by side. */
struct links links_take_batch(struct links *from);

/* Returns once the kernel has removed those probes. `shelf` must be older than they are. */
void usdt_remove_batch(struct links batch, struct shelf *shelf);

/* Appends all of `from` to `to`, and leaves `from` empty. */
void links_move(struct links *to, struct links *from);

/* Drops an exited process's entry, since each entry makes reading the losses slower. */
void usdt_forget_losses(const struct usdt_reader *usdt, pid_t pid);

struct transport usdt_transport(struct usdt_reader *usdt);
