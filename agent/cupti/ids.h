/*
 * The numbers by which records name launches, graphs and streams. CUPTI's own would not do across
 * sessions, or between them. Any thread.
 */
#pragma once

#include "agent/cupti/listener.h"

struct cupti_session;

/* Of a graph that has just been launched; GPUTAP_OTHER_GRAPHS if CUPTI does not say. */
uint32_t ids_of_graph(struct cupti_session *session, const void *graph);

/* Puts the agent's ids into a record of any kind, in place of CUPTI's. */
void ids_translate(const struct cupti_session *session, struct cupti_kernel *record);

/* 0 if the call names no stream, or one of another context. */
uint32_t cupti_stream_id(const struct cupti_session *session, const struct host_call *call);
