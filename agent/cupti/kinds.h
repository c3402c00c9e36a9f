/* CUPTI's kinds of record. Each is traced for as long as anyone holds it. Any thread. */
#pragma once

struct cupti_session;

/* A bit for each kind. They go on in this order and off in reverse, or records can be lost. */
enum kinds {
    KERNEL_RECORDS = 1,
    TRANSFER_RECORDS = 2 | 4 | 8,
    STREAM_RECORDS = 16,
};

/* A hold that fails must still be released. In a visit, and where CUPTI cannot stop tracing,
 * a kind stays on. */
int kinds_hold(struct cupti_session *session, unsigned set);
void kinds_release(struct cupti_session *session, unsigned set);

/* Takes records from CUPTI, finished or not, unless a launch may be writing one. */
void kinds_force_flush(struct cupti_session *session);
