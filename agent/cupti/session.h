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
    bool is_continuous;   /* every kernel is traced, where otherwise trace windows would open */
};

/* Once, before threads_init. */
size_t cupti_add_thread_part(void);

/*
 * Sets `is_continuous` from GPUTAP_TRACING and CUPTI's version, or raises a fault if no way of
 * tracing is safe. `is_late`: the program may be using CUDA already.
 */
int cupti_choose_tracing(struct session_options *session, bool is_late);

/* Starts CUPTI, with nothing traced yet. Raises a fault and returns NULL if that fails. */
struct cupti_session *cupti_open(const struct session_options *wanted);

/*
 * Hands over the last records, ends CUPTI and frees the session. No other thread may be in the
 * driver, the GPU must be idle, and tracing must never have been turned off.
 */
void cupti_close(struct cupti_session *session);
