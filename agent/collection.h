/* Starting, running and ending collection, and the status that collectors get. Worker only. */
#pragma once

/* From Dormant or Resting to Collecting, or to Off if something fails. */
void collection_start(void);

/* Sends counts and status, reads records and updates the budget. Call it in every state. */
void collection_tick(void);

/* Turns callbacks and tracing off. What a busy launch prevents is left for the next call. */
void collection_stop(void);

/* The process is exiting: delivers what there is and sends the last status. */
void collection_end(void);
