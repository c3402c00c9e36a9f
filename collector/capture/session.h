/*
 * One stretch of collection, from a command or from running processes:
 *
 *     session_open, session_start, session_poll until it returns false,
 *     session_detach, session_close.
 *
 * Each reports its own errors. session_close may follow any of them.
 */
#pragma once

#include "collector/capture/command.h"
#include "collector/capture/decode.h"
#include "collector/capture/descendants.h"
#include "collector/capture/labeller.h"
#include "collector/capture/ledgers.h"
#include "collector/capture/library.h"
#include "collector/capture/rings.h"
#include "collector/capture/targets.h"

/* How long a recording that has been stopped waits for the kernels of its last launches. */
#define LAST_KERNELS_NS (1500 * NS_PER_MS)

struct session_options {
    char **command;     /* or NULL */
    pid_t pid;          /* or 0; with neither, every process that has the agent */
    double seconds;     /* or 0 for no limit */
    bool wants_ledgers; /* of a command; the caller must drop each once it is done with it */
    bool keep_all, timeline, pc_sampling;
    const char *parameters; /* of the request, as in common/request.h; or NULL */
    enum provider provider;
    unsigned transport; /* enum transport_choice */
    struct target_filter filter;
    /* Called for `pid` once BPF is known to work; it reports its own errors. May be NULL. */
    int (*prepare)(pid_t pid);
};

struct listener {
    void (*event)(void *context, const struct event *event);
    losses_handler *losses;
    void *context;
};

struct session {
    struct session_options options;
    struct listener listener;
    struct transport transport; /* over one of the next two */
    struct usdt_reader usdt;
    struct rings rings;
    struct targets targets;
    struct private_copy copy;
    struct attachment copy_attachment;
    struct inheritance inheritance;
    struct ledgers ledgers;
    struct descendants descendants;
    struct labeller labeller; /* idle, unless the listener uses it */
    int signals;

    pid_t child;
    int exit_code, exit_signal; /* the second is 0 unless a signal ended the command */
    uint64_t started_ns, first_event_ns, next_scan_ns, deadline_ns;
    uint64_t stopping_since_ns; /* not 0 once the time is up, and we wait for the last kernels */
    bool is_waking;             /* an agent has said that it is starting CUPTI */
    bool ended;                 /* there is nothing left to collect from */
    bool is_settled;            /* set by the listener, while stopping, once it awaits nothing */
};

/* Checks everything that can be checked before a command starts or a file is replaced. */
int session_open(struct session *session, const struct session_options *options);
int session_start(struct session *session, struct listener listener);

/* Hands over the events of the next few milliseconds. */
bool session_poll(struct session *session);

/* Asks for an end as Ctrl-C does, but leaves a command alone. */
void session_stop(struct session *session);

/* Lets the processes rest, and hands over the last events and losses. */
void session_detach(struct session *session);

/* Waits for the command. Returns its exit code, or else 1 if `error` is not 0. */
int session_close(struct session *session, int error);
