#include "collector/inject/injector.h"

#include <signal.h>
#include <unistd.h>

#include "collector/inject/choice.h"
#include "collector/inject/payload.h"
#include "collector/util/helper.h"

#define INJECTOR "gputap-inject"
#define PATIENCE_NS (90 * NS_PER_S) /* longer than all of the helper's own limits together */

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

struct outcome injector_run(pid_t pid)
{
    struct outcome outcome = {0};
    struct helper helper = {0};
    ssize_t got = helper_start(&helper, INJECTOR);

    got = got ?: packet_send(helper.socket, &pid, sizeof pid, -1, 0);
    got = got ?: helper_await(&helper, &outcome, sizeof outcome, NULL, PATIENCE_NS);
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
