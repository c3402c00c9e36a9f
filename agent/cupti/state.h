/*
 * Everything that a CUPTI session owns, for the files of this folder.
 *
 * Lock order: the barrier, then kinds.lock, then CUPTI's own locks, then activity.lock, then any
 * that the listener takes for records.
 */
#pragma once

#include <pthread.h>

#include "agent/cupti/api.h"
#include "agent/cupti/buffers.h"
#include "agent/cupti/listener.h"

enum {
    RECORD_KINDS = 5,
    TRACE_FLAGS = 5,
    GRAPH_ALIASES = 4096,
};

struct cupti_session {
    const struct cupti_library *cupti;
    struct cupti_listener listener;
    size_t thread_offset; /* of a struct launch_tracker */
    void *subscriber;     /* NULL until CUPTI has accepted the session */

    /* Everything is traced from start to end, and the front has the threads pass the barrier. */
    atomic_bool is_visit;

    struct {
        uint32_t correlation_base;              /* added to CUPTI's */
        _Atomic uint32_t graph_base;            /* likewise, once resident */
        _Atomic uint64_t graphs[GRAPH_ALIASES]; /* in a visit: CUPTI's id above the agent's */
    } ids;

    struct {
        _Atomic unsigned enabled; /* enum callback_set */
        bool has_awaited_unseen_calls;
        const char *_Atomic bypass; /* a function that was called round the front in a visit */
        const struct launch_api *launches[CUPTI_RUNTIME + 1][CUPTI_CALL_LIMIT];
        const struct call_family *_Atomic families[CUPTI_CALL_LIMIT];
    } callbacks;

    struct {
        pthread_mutex_t lock; /* CUPTI wants its switches thrown one at a time */
        bool is_on[RECORD_KINDS];
        unsigned holders[RECORD_KINDS];
    } kinds;

    struct {
        atomic_bool is_continuous;
        bool has_transfers, has_warned;
        unsigned continuous_hold;
        _Atomic unsigned holders[TRACE_FLAGS]; /* of each enum trace_flag */
    } tracing;

    struct {
        pthread_mutex_t lock; /* guards `batch`, and gives the listener one batch at a time */
        struct record_batch batch;
        _Atomic uint64_t records_read;
        uint64_t longest_flush_ns, uncrowded_ns; /* worker only */
    } activity;

    struct buffers buffers;

    struct {
        atomic_bool has_seen_node, has_seen_transfer_node;
        uint64_t launches; /* that probably leaked; worker only */
    } leaks;
};
