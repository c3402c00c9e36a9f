/* Starting, running and ending collection, and the status that collectors get. Worker only. */
#pragma once

#include <stdbool.h>

/*
 * Sets up and subscribes to CUPTI. `is_late`: the program may be using CUDA already, and then
 * -EAGAIN asks for another call at the next tick.
 */
int collection_prepare(bool is_late);

/* From Dormant or Resting to Collecting, or to Off if something fails. */
void collection_start(void);

/* While collecting, turns on what the present collectors ask for. */
int collection_adapt(void);

/* Sends launches, counts and status, reads records and updates the budget. Call it in every state.
 */
void collection_tick(void);

void collection_stop(void);

/* The process is exiting: delivers what there is and sends the last status. */
void collection_end(void);
