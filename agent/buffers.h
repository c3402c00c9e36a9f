/* The memory that CUPTI writes its records into. Any thread. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    BUFFER_BYTES = 32 << 10,
    MAX_BUFFERS = 16384, /* CUPTI is at fault if it holds more */
};

int buffers_init(void);

/* CUPTI's callback for an empty buffer. */
void buffers_lend(__u8 **buffer, size_t *size, size_t *max_records);

/* One that may still be written to is not reused until the next such one comes back. */
void buffers_take_back(__u8 *buffer, bool may_be_written_to);

/* How many CUPTI holds. */
unsigned buffers_lent(void);
