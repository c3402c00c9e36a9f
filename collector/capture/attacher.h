/*
 * The thread that attaches and removes the probes of running processes.
 *
 * The kernel does both under one lock, which it holds for some 50 ms to remove a probe. So probes
 * that do no harm are removed one at a time, and only while nothing waits to be attached.
 *
 * Under that lock the kernel also reads the library's page that gets the probe. The inspector has
 * just read it, so a mount that hangs stops the inspector and not this thread.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "collector/capture/usdt.h"

/* The attacher's from attacher_attach until `is_done`, or until attacher_stop. */
struct attach_order {
    pid_t pid;
    enum request request; /* to add to the process's probes; or 0, for those probes */
    VEC(struct probed_file) libraries;
    struct attachment attachment; /* the result; after an error, whatever had been attached */
    int error;
    atomic_bool is_done;
};

/* Set `usdt`, and leave the rest zero. The functions are for the collecting thread. */
struct attacher {
    struct usdt_reader *usdt;
    pthread_t thread;
    bool is_running;
    struct shelf shelf; /* the thread's */

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t has_work;
    VEC(struct attach_order *) orders;
    struct links urgent, idle; /* to remove */
    bool is_stopping;
};

int attacher_start(struct attacher *attacher); /* returns 0 or -errno */
void attacher_attach(struct attacher *attacher, struct attach_order *order);

/* Takes the links. Urgent ones are gone before any later order is begun. */
void attacher_remove(struct attacher *attacher, struct links *links, bool is_urgent);

/* Ends the thread, and adds the links that it had yet to remove to `left`. */
void attacher_stop(struct attacher *attacher, struct links *left);
