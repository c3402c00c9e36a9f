#include "agent/worker.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/base/own_thread.h"
#include "agent/base/problems.h"
#include "agent/base/state.h"
#include "agent/control.h"

#define EXIT_PATIENCE_NS (2 * NS_PER_S)

static pid_t process; /* a child of vfork shares our memory, and ends with _exit */
static atomic_bool running;
static sem_t wake_up, finished;

static bool sleep_unless_exiting(uint64_t until_ns)
{
    struct timespec until = to_timespec(until_ns);

    while (!agent.is_exiting && sem_clockwait(&wake_up, CLOCK_MONOTONIC, &until) && errno == EINTR)
        ;
    return !agent.is_exiting;
}

/* The worker does the last flush, so that a CUPTI that hangs can delay the exit but not stop it. */
static void at_exit(void)
{
    int saved_errno = errno, cancel_state;
    struct timespec until = to_timespec(now_ns() + EXIT_PATIENCE_NS);

    if (agent.forked || getpid() != process || atomic_exchange(&agent.is_exiting, true) || !running)
        return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    sem_post(&wake_up);
    while (sem_clockwait(&finished, CLOCK_MONOTONIC, &until) && errno == EINTR)
        ;
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

static void in_forked_child(void)
{
    agent.forked = true;
    agent.shortcut_epoch++;
    agent.state = GPUTAP_OFF;
}

/* Exit handlers run last first, and ours must run before those that CUPTI adds. */
static void precede_cuptis_exit(void)
{
    if (atexit(at_exit))
        fault(ENOMEM, "cannot add an exit handler");
}

static void *work(void *unused)
{
    pthread_setname_np(pthread_self(), WORKER_NAME);
    while (sleep_unless_exiting(control_next_ns()))
        control_step();
    control_end();
    sem_post(&finished);
    return unused;
}

void worker_start(bool is_late)
{
    sigset_t all, before;
    int error;

    sem_init(&wake_up, 0, 0);
    sem_init(&finished, 0, 0);
    if (pthread_atfork(NULL, NULL, in_forked_child) || atexit(at_exit)) {
        fault(ENOMEM, "cannot add fork and exit handlers");
        return;
    }

    /* Threads inherit the mask, so neither ours nor CUPTI's will take the program's signals. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    process = getpid();
    control_start(is_late, precede_cuptis_exit, at_exit);
    error = own_thread_start(work, NULL);
    running = !error;
    if (error) {
        fault(error, "cannot start a thread: %s", strerror(error));
        control_give_up();
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
