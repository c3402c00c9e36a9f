/*
 * A session is CUPTI from its start to cuptiFinalize. It owns the subscription, the callbacks, the
 * kinds of record and their buffers. A process has at most one at a time. Worker only.
 */
#pragma once

#include "agent/cupti/library.h"
#include "agent/cupti/listener.h"

struct cupti_session;

struct session_options {
    const struct cupti_library *cupti;
    struct cupti_listener listener;
    size_t thread_offset; /* from cupti_add_thread_part */
    bool is_visit;
    bool is_continuous; /* every kernel is traced, where otherwise trace windows would open */
};

/* Once, before threads_init. `session` must stay. */
void cupti_add_thread_part(struct session_options *session);

/*
 * For a resident session: sets `is_continuous` from GPUTAP_TRACING and CUPTI's version, or raises a
 * fault if no way of tracing is safe. `is_late`: the program may be using CUDA already.
 */
int cupti_choose_tracing(struct session_options *session, bool is_late);

/*
 * Starts CUPTI, with nothing traced yet. The GPU must be idle, and no other thread in the driver.
 * Returns NULL if CUPTI refuses, which `why` then explains. A later failure raises a fault.
 */
struct cupti_session *cupti_open(const struct session_options *wanted, char *why, size_t size);

/* Once the listener is ready: traces everything. */
int cupti_begin_visit(struct cupti_session *session);

/*
 * Hands over a visit's last records, ends CUPTI and frees the session, on the same conditions. If
 * it fails, it has raised a fault and the session stays.
 */
int cupti_close(struct cupti_session *session);

/* Makes a visit's session resident. It can never be closed after that. */
void cupti_settle(struct cupti_session *session, bool is_continuous);
bool cupti_is_visit(const struct cupti_session *session);

/* A function that CUPTI saw being called round the front, since the last cupti_take_bypass. */
bool cupti_has_bypass(const struct cupti_session *session);
const char *cupti_take_bypass(struct cupti_session *session);
