/*
 * Follows what each thread is inside, as a trace's host events come by in the order of their
 * starts, and so has the exact stack of any thread at the present moment.
 *
 * A range begins in one Python call and ends in another, so ranges nest apart from code. As in a
 * recording, they are a stack's outermost frames.
 */
#pragma once

#include "collector/import/catalog.h"
#include "collector/import/trace.h"

struct open_span {
    const struct host_event *event;
    bool begins_backward;
    uint32_t forward; /* the chain of that node's forward operator, or 0 */

    /* The rest follows from those, and from the span outside. */
    int64_t first_end; /* of this span and all outside it */
    uint32_t chain;
    uint32_t module; /* the frame of the innermost, or NO_ID */
    bool is_in_backward;
};

struct open_spans {
    VEC_FIELDS(struct open_span); /* the outermost first */
};

struct thread_nesting {
    struct open_spans ranges, code;
    bool is_engines; /* it runs the backward pass for another thread */
};

struct nesting {
    const struct trace *trace;
    struct catalog *catalog;
    int64_t now; /* the caller moves it forward */
    struct thread_nesting *threads;
    uint32_t forward_thread;  /* the last to begin a step or make a node: it calls backward() */
    uint32_t backward_thread; /* the last of the engine's to run anything */
    struct table frames;      /* an event's kind and name, and the module outside, to a frame */
    struct table lists;       /* the text of a "Call stack" to a chain */
    struct table forwards;    /* a kind of link and its number to a chain */
    struct table grafts; /* the chains outside a backward node and of its forward, to a chain */
};

void nesting_init(struct nesting *nesting, const struct trace *trace, struct catalog *catalog);
void nesting_free(struct nesting *nesting);

/* The event starts now. */
void nesting_enter(struct nesting *nesting, const struct host_event *event);

/* `innermost` is a frame to add, or NO_ID. */
uint32_t nesting_stack(struct nesting *nesting, uint32_t thread, uint32_t innermost);

/* The innermost call, operator or Python code that the thread is in, or NULL. */
const struct host_event *nesting_innermost(struct nesting *nesting, uint32_t thread);

/* When the thread's stack will change, unless an event starts before that. */
int64_t nesting_next_change(struct nesting *nesting, uint32_t thread);

/* backward() waits for another thread. This gives the one of the two whose turn it is. */
uint32_t nesting_active_thread(struct nesting *nesting, uint32_t thread);

/* Fills in what `call` lacks from the operators and ranges that the thread is in. */
void nesting_describe(struct nesting *nesting, uint32_t thread, struct collective_call *call);
