/*
 * When CUPTI traces. Tracing is what costs, so it is on only inside trace windows. A picked launch
 * opens a short one as it enters the driver, and a source can hold a long one open.
 *
 * In a continuous session, every kernel is traced for as long as anybody samples. A visit is one,
 * since CUPTI cannot be finalized once tracing has been turned off.
 */
#pragma once

#include <stdbool.h>

struct cupti_session;

/* What a source can hold. */
enum trace_flag {
    TRACE_PICKS = 1 << 0,   /* it will open short windows */
    TRACE_KERNELS = 1 << 1, /* a long window */
    TRACE_TRANSFERS = 1 << 2,
    TRACE_TRANSFERS_IF_LEAKY = 1 << 3, /* from the start, in case a graph is made; see leaks.h */
    TRACE_STREAMS = 1 << 4,
};

/*
 * Worker only. Changes the caller's set of flags, `*held`, to `wanted`. -EAGAIN if that needs a
 * moment without copy calls or captures and none came; try again at the next tick.
 */
int tracing_hold(struct cupti_session *session, unsigned *held, unsigned wanted);

/* Worker only, at each tick: turns the tracing of transfers on or off, as leaks and holds need. */
void tracing_tend(struct cupti_session *session);

/* Worker only. Takes records from CUPTI, finished or not, if that is safe at present. */
void tracing_force_flush(struct cupti_session *session);

/* Any thread. */
bool tracing_is_continuous(const struct cupti_session *session);
bool tracing_is_held(const struct cupti_session *session, enum trace_flag flag);

/* For session.c: everything is traced from the start of a visit, until it ends or CUPTI settles. */
int tracing_begin_visit(struct cupti_session *session);
void tracing_settle(struct cupti_session *session, bool is_continuous);

enum window {
    NO_WINDOW,
    WINDOW_OPEN,
    WINDOW_NOT_NEEDED, /* the launch is traced without one */
};

/* Launching threads. Windows may overlap. */
enum window tracing_open_window(struct cupti_session *session);
void tracing_close_window(struct cupti_session *session, enum window window);
