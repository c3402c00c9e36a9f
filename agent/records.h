/* CUPTI's activity buffers: handing them out, and passing on the kernels of admitted launches. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Worker only. */
int records_init(void);

/* Asks CUPTI for the records that are complete, and sees that its buffers do not pile up. */
void records_poll(uint64_t now);

/* Waits a little for kernels in flight, then takes what CUPTI has, finished or not. */
void records_finish(uint64_t patience_ns);

/* Under PARCAGPU_DEBUG, says what has come from CUPTI since the last call. */
void records_describe(void);
