/*
 * The loader is a thread that the borrowed one starts in the process. It makes calls for the
 * injector, which passes them through memory. It holds nothing of the program's, so it may wait for
 * any lock, and it is not traced. If the injector falls silent, it ends by itself.
 */
#pragma once

#include "collector/inject/borrow.h"

struct loader {
    struct subject *subject;
    uint64_t region, region_bytes; /* its code, the call that it is to make, and the buffer */
    uint64_t buffer;               /* for what the arguments of calls point to */
    bool is_lost;                  /* a call has not returned, and every later one fails */
};

/* Returns 0 or REFUSED. Give the thread back before the first call. */
int loader_start(struct loader *loader, struct borrowed *thread, size_t buffer_bytes);

/* Each returns the call's result; or -ECANCELED after refuse(), with `is_lost` set. */
int64_t loader_call(struct loader *loader, uint64_t function, uint64_t first, uint64_t second);
int64_t loader_system_call(struct loader *loader, uint64_t number, uint64_t first, uint64_t second,
                           uint64_t third);

/* Copies into the buffer, and returns the buffer's address. */
uint64_t loader_put(struct loader *loader, const void *data, size_t size);

/* Has the thread unmap its region and end. */
void loader_end(struct loader *loader);
