/*
 * The agent and the liburcu that it needs. They go into the process as files in its own memory, so
 * its file systems need not have them, be writable or allow execution.
 */
#pragma once

#include "collector/inject/loader.h"

struct library {
    char *name;
    const void *contents;
    size_t size;
    int64_t fd, handle; /* in the process; each is negative or 0 until it is there */
};

struct payload {
    VEC_FIELDS(struct library); /* in the order of loading */
    size_t largest_bytes;
};

/* Both return 0 or an error of outcome.h. A load that fails takes back what it had loaded. */
int payload_read(struct payload *payload, struct subject *subject);
int payload_load(struct payload *payload, struct loader *loader);
