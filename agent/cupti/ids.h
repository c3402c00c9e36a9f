/* The numbers by which CUPTI's records name graphs and streams. Any thread. */
#pragma once

#include "agent/cupti/listener.h"

struct cupti_session;

/* Of a graph that has just been launched. Unlike a handle, an id is never reused. 0 on failure. */
uint32_t cupti_graph_id(const struct cupti_session *session, const void *graph);

/* 0 if the call names no stream, or one of another context. */
uint32_t cupti_stream_id(const struct cupti_session *session, const struct host_call *call);
