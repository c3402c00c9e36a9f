/*
 * Watches for two leaks in CUPTI. Both need a graph with a copy or memset node that was made during
 * the session.
 *
 * - QUIRK_LEAKS_AT_TRANSFER_NODES is avoided by tracing transfers too.
 * - QUIRK_LEAKS_AT_EAGER_LAUNCHES lasts as long as the session, so the agent can only warn.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cupti_copy;
struct cupti_session;
struct thread;

/* On the thread that has made a node, whose type CUPTI does not tell. `thread` may be NULL. */
void leaks_note_node(struct cupti_session *session, struct thread *thread);

/* On a thread that reads records. */
void leaks_note_transfer(struct cupti_session *session, const struct cupti_copy *record);

/* Worker only. The first takes a thread's new eager launches, and warns once many have leaked. */
void leaks_count(struct cupti_session *session, const struct thread *thread, uint64_t launches);
bool leaks_are_likely(const struct cupti_session *session);
