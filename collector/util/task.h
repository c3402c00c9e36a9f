/*
 * Work that may block because of a job, on a thread of its own. A task shares no memory with the
 * collecting thread but its own struct, so one that is stuck can be left behind.
 *
 * A task must not open or read a job's files: nothing can kill a thread that waits for a FUSE
 * server, and the collector could then not exit. That is for a helper process (helper.h).
 */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "common/base.h"

/* The first member of a struct from allocate(). The caller sets the two functions. */
struct task {
    void (*work)(struct task *task);
    void (*clear)(struct task *task); /* frees what the struct points to; may be NULL */
    int error;                        /* -errno: from `work`, or why no thread could start */
    bool is_done, is_dropped;
};

/* Starts a thread with every signal blocked. Returns 0 or -errno. */
int thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

/* From this call until task_is_done, the struct belongs to the task's thread. */
void task_start(struct task *task);
bool task_is_done(const struct task *task);

/* Frees the task, now or when its work ends. Accepts NULL. */
void task_drop(struct task *task);

/* Whether the calling thread is a task whose result nobody wants any more. */
bool task_is_unwanted(void);

/*
 * These two are for the collecting thread, and a task that looks into one process. The second waits
 * up to a second. If it returns false, the task is no longer the caller's, and until that task
 * ends, the first fails every other for that process at once, with -ETIMEDOUT.
 */
void task_start_for(struct task *task, pid_t pid);
bool task_wait_briefly(struct task *task, pid_t pid);
