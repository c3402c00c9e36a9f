/*
 * Brings about the moment in which CUPTI can start or end: no thread in the driver, no stream
 * capture, and the GPU idle. Both calls wait for the GPU, so without that moment they would
 * deadlock with a kernel that waits for a launch that is being held back. Worker only.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Lasts from one attempt to the next. All zero at first. */
struct hold {
    uint64_t marked_ns; /* when the mark was set that the GPU has not reached yet, or 0 */
};

/*
 * Returns NULL with the barrier closed, or else what was in the way. The threads are held for about
 * as long as the GPU has work queued, and never for more than `longest_ns`.
 */
const char *hold_threads(struct hold *hold, uint64_t longest_ns);

/* The same without asking the GPU, for when that is impossible or unsafe. */
const char *hold_threads_blindly(void);
