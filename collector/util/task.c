#include "collector/util/task.h"

#include <signal.h>

#include "collector/util/vec.h"

/* A wait is counted in steps, so that a time in which the collector is stopped does not end it. */
#define STEP_NS (50 * NS_PER_MS)

enum {
    BRIEF_STEPS = 20
};

struct stuck_task {
    struct task *task;
    pid_t pid;
};

/* Guards `is_done` and `is_dropped` of every task. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t some_task_is_done = PTHREAD_COND_INITIALIZER;
static _Thread_local const struct task *own_task;
static VEC(struct stuck_task) stuck;

int thread_start(pthread_t *thread, void *(*run)(void *context), void *context)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int error = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -error;
}

/* Sets one of the task's two flags. Whoever sets the second frees the task. */
static void let_go(struct task *task, bool *flag)
{
    pthread_mutex_lock(&lock);
    *flag = true;

    bool is_last = task->is_done && task->is_dropped;
    pthread_mutex_unlock(&lock);
    if (!is_last)
        return;
    if (task->clear)
        task->clear(task);
    free(task);
}

static void *run_task(void *context)
{
    struct task *task = context;

    own_task = task;
    task->work(task);
    let_go(task, &task->is_done);
    pthread_cond_broadcast(&some_task_is_done);
    return NULL;
}

void task_start(struct task *task)
{
    pthread_t thread;
    int error = thread_start(&thread, run_task, task);

    if (error) {
        task->error = error;
        task->is_done = true;
    } else {
        pthread_detach(thread);
    }
}

static bool read_flag(const bool *flag)
{
    pthread_mutex_lock(&lock);

    bool value = *flag;
    pthread_mutex_unlock(&lock);
    return value;
}

bool task_is_done(const struct task *task)
{
    return read_flag(&task->is_done);
}

void task_drop(struct task *task)
{
    if (task)
        let_go(task, &task->is_dropped);
}

bool task_is_unwanted(void)
{
    return own_task && read_flag(&own_task->is_dropped);
}

static bool has_stuck_task(pid_t pid)
{
    bool found = false;
    size_t kept = 0;

    vec_each (each, &stuck) {
        if (task_is_done(each->task)) {
            task_drop(each->task);
        } else {
            found |= each->pid == pid;
            stuck.at[kept++] = *each;
        }
    }
    stuck.count = kept;
    return found;
}

void task_start_for(struct task *task, pid_t pid)
{
    if (has_stuck_task(pid)) {
        task->error = -ETIMEDOUT;
        task->is_done = true;
    } else {
        task_start(task);
    }
}

bool task_wait_briefly(struct task *task, pid_t pid)
{
    pthread_mutex_lock(&lock);
    for (int step = 0; step < BRIEF_STEPS && !task->is_done; step++) {
        struct timespec end = to_timespec(now_ns() + STEP_NS);
        while (!task->is_done &&
               !pthread_cond_clockwait(&some_task_is_done, &lock, CLOCK_MONOTONIC, &end))
            ;
    }

    bool is_done = task->is_done;
    pthread_mutex_unlock(&lock);
    if (!is_done)
        vec_push(&stuck, (struct stuck_task){task, pid});
    return is_done;
}
