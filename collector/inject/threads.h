/* The threads of a process, as /proc shows them. Looking at one does not disturb it. */
#pragma once

#include <sys/types.h>

#include "collector/util/vec.h"

enum activity {
    THREAD_WAITING, /* in a call for which is_plain_wait holds */
    THREAD_RUNNING,
    THREAD_UNFIT, /* in any other call, or ending */
};

struct thread {
    pid_t tid, inner_tid; /* the second is in the process's own PID namespace */
    pid_t tracer;
    bool is_stopped, has_shadow_stack;
    unsigned seccomp_mode, seccomp_filters;
};

struct threads {
    VEC_FIELDS(struct thread);
};

/* Replaces the list. The main thread comes last. */
void threads_read(struct threads *threads, pid_t pid);

enum activity thread_activity(pid_t tid);

/*
 * Whether this system call is a wait that can be broken off and taken up again unnoticed, and that
 * glibc never makes while it holds a lock that pthread_create needs.
 */
bool is_plain_wait(pid_t tid, uint64_t number, const uint64_t arguments[static 4]);
