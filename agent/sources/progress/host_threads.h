/* Sends where the program's threads are, as GPUTAP_MSG_THREAD. One agent thread at a time. */
#pragma once

#include <gputap/pauses.h>

#include "agent/sources/source.h"

enum {
    MOST_HOST_THREADS = 48
};

/* All zero at first. */
struct host_threads {
    bool is_ready;
    size_t count;
    uint32_t sent[MOST_HOST_THREADS];
    struct stack_walker walker;
    union {
        struct gputap_thread fixed;
        char bytes[GPUTAP_MESSAGE_MAX];
    } message;
};

/* Each scope has the threads of those before it too. */
enum thread_scope {
    DRIVER_THREADS, /* that have called the driver, and the main thread */
    PYTHON_THREADS,
    ALL_THREADS,
};

void host_threads_send(struct host_threads *threads, const struct source_context *context,
                       enum thread_scope scope);
