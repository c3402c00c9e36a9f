#include "collector/capture/session.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHORES_NS (500 * NS_PER_MS)
#define WAKE_UP_NS (2 * NS_PER_S)   /* for a running agent to answer, before the clock starts */
#define START_UP_NS (10 * NS_PER_S) /* and, if it answers, to start CUPTI */
#define LAST_KERNELS_NS (1500 * NS_PER_MS)
#define GRACE_NS (3 * NS_PER_S) /* for an interrupted command to exit */

enum {
    POLL_MS = 20
};

/* Write errors are reported where they happen, so their signals stay blocked and unread. */
static int take_signals(struct session *session)
{
    static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD};
    struct sigaction action;
    sigset_t signals;

    session->inheritance.ignores_child_signal = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(handled); i++) /* but under nohup, a hang-up stays ignored */
        if (handled[i] != SIGHUP || sigaction(SIGHUP, NULL, &action) ||
            action.sa_handler != SIG_IGN)
            sigaddset(&signals, handled[i]);
    session->signals = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (session->signals < 0)
        return fail(-errno, "cannot watch for signals: %s", strerror(errno));
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &signals, &session->inheritance.signal_mask);
    return 0;
}

static int attach_for_command(struct session *session)
{
    int error = private_copy_make(&session->copy);

    if (error)
        return error;

    int library = open(session->copy.path, O_RDONLY | O_CLOEXEC);
    error = library < 0
                ? -errno
                : tap_attach(&session->tap, library, EVERY_PROCESS, &session->copy_attachment);
    close(library);
    tap_end_greeting(&session->copy_attachment); /* its agents are all yet to start */
    return error ? fail(error, "cannot attach to the agent's probes: %s; %s", strerror(-error),
                        tap_advice(error))
                 : 0;
}

static int attach_to_running(struct session *session)
{
    session->targets.ancestor = session->options.pid ?: EVERY_PROCESS;
    targets_scan(&session->targets, &session->tap);
    if (session->targets.attached || !session->options.pid)
        return 0;
    if (session->targets.error)
        return session->targets.error;

    char *why = explain_missing_agent(session->options.pid);
    if (why)
        say("%s", why);
    else /* /proc answers for threads too, but does not list them */
        say("%d is a thread; give the PID of its process", session->options.pid);
    free(why);
    return -ESRCH;
}

static unsigned requests_of(const struct session_options *options)
{
    return (options->keep_all ? REQUEST_ALL : 0) | (options->timeline ? REQUEST_TIMELINE : 0) |
           (options->pc_sampling ? REQUEST_PC_SAMPLING : 0);
}

int session_open(struct session *session, const struct session_options *options)
{
    struct rlimit *files = &session->inheritance.open_files;

    *session =
        (struct session){.options = *options,
                         .signals = -1,
                         .targets.filter = options->filter,
                         .tap = {.provider = options->provider, .requests = requests_of(options)}};
    if (options->pid && kill(options->pid, 0) && errno == ESRCH)
        return fail(-ESRCH, "there is no running process with PID %d", options->pid);
    getrlimit(RLIMIT_NOFILE, files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files->rlim_max, files->rlim_max});

    int error = tap_open(&session->tap);
    if (error)
        return fail(error, "cannot load the BPF programs: %s; %s", strerror(-error),
                    tap_advice(error));
    error = take_signals(session);
    if (error)
        return error;
    session->started_ns = now_ns();
    return options->command ? attach_for_command(session) : attach_to_running(session);
}

int session_start(struct session *session, struct listener listener)
{
    session->listener = listener;
    session->next_chores_ns = now_ns() + CHORES_NS;
    if (!session->options.command)
        return 0;

    pid_t child =
        command_start(session->options.command, session->copy.path, &session->inheritance);
    if (child < 0)
        session->exit_code = child == -ENOENT ? 127 : 126;
    session->child = MAX(child, 0);
    return MIN(child, 0);
}

static void on_event(void *context, const void *data, size_t size)
{
    struct session *session = context;
    struct event event;

    event_decode(&event, data, size);
    if (event.kind == EVENT_STATUS && event.status.state == GPUTAP_DORMANT)
        session->is_waking = true;
    else if (!session->first_event_ns)
        session->first_event_ns = now_ns();
    session->listener.event(session->listener.context, &event);
}

void session_stop(struct session *session)
{
    session->closing_since_ns = session->closing_since_ns ?: now_ns();
}

static void on_signal(struct session *session, const struct signalfd_siginfo *info)
{
    int status;

    if (info->ssi_signo == SIGCHLD) {
        if (session->child && waitpid(session->child, &status, WNOHANG) > 0) {
            session->exit_code = command_exit_code(status);
            session->child = 0;
            session->ended = true;
        }
        return;
    }
    /* The terminal's signals reach the command without our help. */
    if (session->child && info->ssi_code != SI_KERNEL)
        kill(session->child, (int)info->ssi_signo);
    if (session->child && !session->deadline_ns)
        session->deadline_ns = now_ns() + GRACE_NS;
    else
        session_stop(session);
}

static void read_signals(struct session *session)
{
    struct signalfd_siginfo info;

    while (read(session->signals, &info, sizeof info) == sizeof info)
        on_signal(session, &info);
}

static bool is_time_up(const struct session *session, uint64_t now)
{
    uint64_t start = session->started_ns, patience = session->is_waking ? START_UP_NS : WAKE_UP_NS;

    if (session->deadline_ns && now >= session->deadline_ns)
        return true;
    if (!session->options.command && session->first_event_ns)
        start = MIN(session->first_event_ns, start + patience);
    else if (session->targets.attached)
        start += patience;
    return session->options.seconds && now > start &&
           to_seconds(now - start) >= session->options.seconds;
}

static void do_chores(struct session *session)
{
    tap_each_loss(&session->tap, session->listener.losses, session->listener.context);
    if (session->options.command || session->closing_since_ns)
        return;
    targets_scan(&session->targets, &session->tap);
    session->ended =
        session->options.pid && !session->targets.ancestor_is_alive && !session->targets.attached;
}

bool session_poll(struct session *session)
{
    struct pollfd waits[] = {{session->signals, POLLIN, 0},
                             {tap_descriptor(&session->tap), POLLIN, 0}};

    if (tap_drain(&session->tap, on_event, session) && poll(waits, COUNT_OF(waits), POLL_MS) >= 0)
        tap_drain(&session->tap, on_event, session);
    read_signals(session);

    uint64_t now = now_ns();
    if (now >= session->next_chores_ns) {
        do_chores(session);
        session->next_chores_ns = now_ns() + CHORES_NS;
    }
    if (is_time_up(session, now))
        session_stop(session);
    if (session->closing_since_ns &&
        (session->is_settled || now > session->closing_since_ns + LAST_KERNELS_NS))
        return false;
    return !session->ended;
}

void session_detach(struct session *session)
{
    tap_detach(&session->copy_attachment);
    targets_free(&session->targets);
    while (!tap_drain(&session->tap, on_event, session))
        ;
    tap_each_loss(&session->tap, session->listener.losses, session->listener.context);
}

int session_close(struct session *session, int error)
{
    tap_detach(&session->copy_attachment);
    targets_free(&session->targets);
    tap_close(&session->tap);
    for (read_signals(session); session->child; read_signals(session))
        poll(&(struct pollfd){session->signals, POLLIN, 0}, 1, -1);
    private_copy_remove(&session->copy);
    if (session->signals >= 0)
        close(session->signals);
    return session->exit_code ?: error != 0;
}
