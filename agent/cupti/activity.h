/* CUPTI's activity records: fetching them, and passing them to the listener. Worker only. */
#pragma once

#include <stdint.h>

struct cupti_session;

int activity_register(struct cupti_session *session);

/* Asks CUPTI for the records that are complete, and sees that its buffers do not pile up. */
void activity_poll(struct cupti_session *session);

/* Waits a little for the records that the listener awaits, then takes them, finished or not. */
void activity_finish(struct cupti_session *session, uint64_t patience_ns);

/* Has CUPTI write a record for each stream that exists. */
int activity_list_streams(struct cupti_session *session);

/* Under PARCAGPU_DEBUG, says what has come from CUPTI since the last call. */
void activity_describe(struct cupti_session *session);
