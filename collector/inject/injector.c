#include "collector/inject/injector.h"

#include <signal.h>
#include <unistd.h>

#include "collector/inject/choice.h"
#include "collector/inject/payload.h"
#include "collector/util/helper.h"

#define INJECTOR "gputap-inject"
#define PATIENCE_NS (90 * NS_PER_S) /* for a helper that hangs; its own limits are shorter */
#define STEP_NS (100 * NS_PER_MS)

#ifdef __x86_64__
static int start_loader(struct subject *subject, struct loader *loader, size_t buffer_bytes)
{
    struct borrowed thread;
    int error = choose_thread(subject, &thread);

    if (error)
        return error;
    error = loader_start(loader, &thread, buffer_bytes);
    borrow_end(&thread);
    subject->outcome.held_ns = now_ns() - thread.since_ns;
    return error;
}

/* What the helper has opened or allocated goes when it ends. */
static int inject(struct subject *subject)
{
    struct payload payload = {0};
    struct loader loader;
    int error = subject_open(subject) ?: payload_read(&payload, subject)
                ?: start_loader(subject, &loader, payload.largest_bytes);

    if (error)
        return error;
    error = payload_load(&payload, &loader);
    loader_end(&loader);
    return error;
}
#else
static int inject(struct subject *subject)
{
    return refuse(subject, "--inject works only on x86-64; " RESTART_ADVICE);
}
#endif

static void serve_collector(void)
{
    struct subject subject = {0};

    setsid();
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, a traced thread's stops send none */
    if (packet_receive(HELPER_SOCKET, &subject.pid, sizeof subject.pid, NULL, 0) <= 0)
        return;
    subject.outcome.error = inject(&subject);
    packet_send(HELPER_SOCKET, &subject.outcome, sizeof subject.outcome, -1, 0);
}

HELPER_MAIN(INJECTOR, serve_collector)

/* The session has blocked these signals, and reads them later. */
bool is_interrupted(void)
{
    sigset_t pending;

    return !sigpending(&pending) &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

static ssize_t await_outcome(const struct helper *helper, struct outcome *outcome)
{
    ssize_t got = -ETIMEDOUT;

    for (uint64_t ns = 0; got == -ETIMEDOUT && ns < PATIENCE_NS; ns += STEP_NS)
        got = is_interrupted() ? -EINTR
                               : helper_await(helper, outcome, sizeof *outcome, NULL, STEP_NS);
    return got;
}

struct outcome injector_run(pid_t pid)
{
    struct outcome outcome = {0};
    struct helper helper = {0};
    ssize_t got = helper_start(&helper, INJECTOR);

    got = got ?: packet_send(helper.socket, &pid, sizeof pid, -1, 0);
    got = got ?: await_outcome(&helper, &outcome);
    if (got == -EINTR) /* it is left to finish, and outlives the collector */
        close(helper.socket);
    else
        helper_kill(&helper, 0);
    if (got < 0) {
        outcome.error = REFUSED;
        snprintf(outcome.why, sizeof outcome.why, "%s",
                 got == -ETIMEDOUT ? "it does not answer; it may be waiting for a mount that hangs"
                 : got == -EPIPE   ? "the helper " INJECTOR " was killed"
                                   : strerror((int)-got));
    }
    return outcome;
}
