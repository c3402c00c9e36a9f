#include "collector/capture/session.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/capture/mailbox.h"
#include "collector/util/fail.h"
#include "collector/util/helper.h"

#define SCAN_NS (500 * NS_PER_MS)
#define WAKE_UP_NS (2 * NS_PER_S)   /* for a running agent to answer, before the clock starts */
#define START_UP_NS (10 * NS_PER_S) /* and, if it answers, to start collecting */
#define GRACE_NS (3 * NS_PER_S)     /* for an interrupted command to exit */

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
    if (session->options.command) { /* schedulers warn a job with these */
        sigaddset(&signals, SIGUSR1);
        sigaddset(&signals, SIGUSR2);
    }
    session->signals = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (session->signals < 0)
        return fail(-errno, "cannot watch for signals: %s", strerror(errno));
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &signals, &session->inheritance.signal_mask);
    return 0;
}

static int explain_bpf(int error, const char *step)
{
    return fail(error, "cannot %s: %s; %s", step, strerror(-error), usdt_advice(error));
}

static int attach_to_copy(struct session *session)
{
    int library = open(session->copy.path, O_RDONLY | O_CLOEXEC);
    int error = library < 0 ? -errno
                            : usdt_attach(&session->usdt, library, EVERY_PROCESS,
                                          &session->copy_attachment);

    close(library);
    usdt_end_name_request(&session->copy_attachment); /* its agents are all yet to start */
    return error;
}

static int open_rings(struct session *session)
{
    int error = rings_open(&session->rings, session->copy.directory.path, session->usdt.requests);

    if (error)
        return fail(error, "cannot make the socket %s: %s; set TMPDIR to another directory",
                    session->rings.path, strerror(-error));
    session->transport = rings_transport(&session->rings);
    return 0;
}

static int open_for_command(struct session *session)
{
    int error = private_copy_make(&session->copy);

    if (error || session->options.transport == TRANSPORT_MEMORY)
        return error ?: open_rings(session);
    error = usdt_open(&session->usdt);

    const char *step = error ? "load the BPF programs" : "attach to the agent's probes";
    error = error ?: attach_to_copy(session);
    if (!error) {
        session->transport = usdt_transport(&session->usdt);
        return 0;
    }
    if (session->options.transport == TRANSPORT_BPF || session->usdt.provider != PROVIDER_GPUTAP)
        return explain_bpf(error, step);
    if (error != -EPERM && error != -EACCES)
        say("using shared memory, since gputap cannot %s: %s", step, strerror(-error));
    usdt_detach(&session->copy_attachment);
    usdt_close(&session->usdt);
    return open_rings(session);
}

static int open_for_running(struct session *session)
{
    int error = usdt_open(&session->usdt);

    if (error)
        return explain_bpf(error, "load the BPF programs");
    session->transport = usdt_transport(&session->usdt);
    if (session->options.prepare && (error = session->options.prepare(session->options.pid)))
        return error;
    error = targets_open(&session->targets, &session->usdt, session->options.pid ?: EVERY_PROCESS);
    if (error || session->targets.attached || !session->options.pid)
        return error;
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
                         .labeller.ledgers = &session->ledgers,
                         .targets.filter = options->filter,
                         .usdt = {.provider = options->provider, .requests = requests_of(options)}};
    if (options->transport == TRANSPORT_MEMORY && !options->command)
        return fail(-EINVAL, "--transport memory needs -- COMMAND; a running process needs BPF");
    if (options->transport == TRANSPORT_MEMORY && options->provider != PROVIDER_GPUTAP)
        return fail(-EINVAL, "--provider parcagpu needs BPF, and not --transport memory");
    if (options->pid && kill(options->pid, 0) && errno == ESRCH)
        return fail(-ESRCH, "there is no running process with PID %d", options->pid);
    getrlimit(RLIMIT_NOFILE, files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files->rlim_max, files->rlim_max});

    int error = take_signals(session);
    if (error)
        return error;
    error = options->command ? open_for_command(session) : open_for_running(session);
    session->started_ns = now_ns();
    return error;
}

int session_start(struct session *session, struct listener listener)
{
    session->listener = listener;
    session->next_scan_ns = now_ns() + SCAN_NS;
    if (!session->options.command)
        return 0;
    if (session->options.wants_ledgers)
        ledgers_open(&session->ledgers, session->copy.directory.path);

    struct injection injection = {session->copy.path, session->rings.variable,
                                  session->options.parameters, session->ledgers.path};
    pid_t child = command_start(session->options.command, injection, &session->inheritance);
    if (child < 0) {
        session->exit_code = child == -ENOENT ? 127 : 126;
        return child;
    }
    scratch_keep_for(&session->copy.directory, child);
    descendants_start(&session->descendants, child);
    session->child = child;
    return 0;
}

/* An agent that samples for another collector has not yet begun what this one has asked for. */
static bool awaits_visit(const struct session *session, const struct gputap_status *status)
{
    return (session->options.timeline || session->options.keep_all) &&
           status->state == GPUTAP_COLLECTING && status->flags & GPUTAP_BETWEEN_VISITS;
}

static void on_event(void *context, const void *data, size_t size)
{
    struct session *session = context;
    struct event event;

    event_decode(&event, data, size);
    if (event.kind == EVENT_STATUS && awaits_visit(session, &event.status))
        event.status.state = GPUTAP_DORMANT;
    if (event.kind == EVENT_STATUS && event.status.state == GPUTAP_DORMANT)
        session->is_waking |= !(event.status.flags & GPUTAP_DELAYED);
    else if (!session->first_event_ns && (event.kind == EVENT_STATUS || event.from_parcagpu))
        session->first_event_ns = now_ns();
    if (event.kind == EVENT_STATUS && session->options.parameters) /* a command has no targets */
        mailbox_deliver(&session->targets, &event, session->options.parameters);
    session->listener.event(session->listener.context, &event);
}

void session_stop(struct session *session)
{
    session->stopping_since_ns = session->stopping_since_ns ?: now_ns();
}

static void on_signal(struct session *session, const struct signalfd_siginfo *info)
{
    int status;

    if (info->ssi_signo == SIGCHLD) {
        helpers_reap(false);
        if (session->child && waitpid(session->child, &status, WNOHANG) > 0) {
            session->exit_code = command_exit_code(status);
            session->exit_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
            session->child = 0;
            session->ended = true;
        }
        return;
    }
    /* The terminal's signals reach the command without our help. */
    if (session->child && info->ssi_code != SI_KERNEL)
        kill(session->child, (int)info->ssi_signo);
    if (info->ssi_signo == SIGUSR1 || info->ssi_signo == SIGUSR2)
        return;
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

static bool drain(struct session *session)
{
    return session->transport.drain(session->transport.self, on_event, session);
}

static void tell_losses(const struct session *session)
{
    session->transport.each_loss(session->transport.self, session->listener.losses,
                                 session->listener.context);
}

static void scan(struct session *session)
{
    tell_losses(session);
    if (!session->options.command && !session->stopping_since_ns)
        targets_scan(&session->targets);
}

/* Returns how long the session may wait for events. */
static int poll_targets(struct session *session)
{
    if (session->options.command || session->stopping_since_ns)
        return session->transport.poll_ms;

    bool is_busy = targets_poll(&session->targets);
    session->ended =
        session->options.pid && !session->targets.ancestor_is_alive && !session->targets.attached;
    return is_busy ? TARGETS_POLL_MS : session->transport.poll_ms;
}

bool session_poll(struct session *session)
{
    struct pollfd waits[] = {{session->signals, POLLIN, 0},
                             {session->transport.descriptor, POLLIN, 0}};
    int wait_ms = poll_targets(session);

    if (drain(session) && poll(waits, COUNT_OF(waits), wait_ms) >= 0)
        drain(session);
    read_signals(session);
    ledgers_admit(&session->ledgers);
    descendants_poll(&session->descendants);

    uint64_t now = now_ns();
    if (now >= session->next_scan_ns) {
        scan(session);
        session->next_scan_ns = now_ns() + SCAN_NS;
    }
    if (is_time_up(session, now))
        session_stop(session);
    if (session->stopping_since_ns &&
        (session->is_settled || now > session->stopping_since_ns + LAST_KERNELS_NS))
        return false;
    return !session->ended;
}

static void remove_probes(struct session *session)
{
    usdt_detach(&session->copy_attachment);
    targets_free(&session->targets);
}

void session_detach(struct session *session)
{
    remove_probes(session);
    if (session->rings.path)
        rings_detach(&session->rings, on_event, session);
    else
        while (!drain(session))
            ;
    tell_losses(session);
}

int session_close(struct session *session, int error)
{
    remove_probes(session);
    usdt_close(&session->usdt);
    helpers_reap(true);
    rings_close(&session->rings);
    for (read_signals(session); session->child; read_signals(session))
        poll(&(struct pollfd){session->signals, POLLIN, 0}, 1, -1);
    ledgers_close(&session->ledgers);
    descendants_free(&session->descendants);
    labeller_free(&session->labeller);
    private_copy_remove(&session->copy);
    if (session->signals >= 0)
        close(session->signals);
    return session->exit_code ?: error != 0;
}
