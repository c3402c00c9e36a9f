/*
 * The simulated CUPTI's activity buffers. As on a GPU, a record is written at the launch into a
 * buffer of that thread, and a buffer is held back until all its kernels have ended. Full ones
 * come back late and in random order, on a thread of CUPTI's own.
 */
#pragma once

#include <stdbool.h>

#include "common/cupti_abi.h"

enum {
    SIM_RECORD_BYTES = 216,
    SIM_HALF_WRITTEN = 1 << 30, /* in a record's kind */
};

void buffers_start(cupti_buffer_request *request, cupti_buffer_done *done);
void buffers_stop_thread(void);

/* Returns every buffer, and forgets the callbacks. */
void buffers_end(void);

void buffers_share(bool shared);
void buffers_flush(bool forced);
size_t buffers_take_dropped(void);
