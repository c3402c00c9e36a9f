#include "collector/symbols/demangler.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "collector/util/helper.h"
#include "collector/util/prefix.h"
#include "collector/util/sandbox.h"

#define DEMANGLER "gputap-names"
#define ANSWER_PATIENCE_NS (2 * NS_PER_S)
#define PROCESS_ALLOWANCE_NS (2 * NS_PER_S) /* of CPU time; a real name takes some 10 us */
#define SLOW_NAME_NS NS_PER_MS

enum {
    LONGEST_MANGLED = 8192,    /* the demangler recurses, and keeps its work on the stack */
    LONGEST_DEMANGLED = 65536, /* substitutions can make the text grow exponentially */
    NAME_LIMIT_US = 20000,     /* of CPU time: they can also make it search without any output */
    SLOW_NAME_FACTOR = 8,      /* by which a slow name's time counts against the allowance */
};

struct reply {
    uint64_t cpu_ns;
    char text[LONGEST_DEMANGLED + 1];
};

/* Static, since a signal may end the demangler at any point. */
static char output[LONGEST_DEMANGLED];
static size_t output_size;
static sigjmp_buf too_costly;

static bool is_mangled(const char *name)
{
    return has_prefix(name, "_Z") && strlen(name) <= LONGEST_MANGLED;
}

static void give_up(int signal)
{
    siglongjmp(too_costly, signal);
}

static void append(const char *piece, size_t size, void *context)
{
    (void)context;
    if (output_size + size > sizeof output)
        siglongjmp(too_costly, 1);
    memcpy(output + output_size, piece, size);
    output_size += size;
}

static bool try_demangle(const char *name)
{
    volatile bool is_done = false;
    sigset_t timer;

    sigemptyset(&timer);
    sigaddset(&timer, SIGVTALRM);
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = give_up}, NULL);
    output_size = 0;
    if (!sigsetjmp(too_costly, true)) {
        sigprocmask(SIG_UNBLOCK, &timer, NULL);
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = NAME_LIMIT_US}, NULL);
        /* Its own limit would refuse every name over 1 KB, and CUTLASS has many. */
        is_done = cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
                                             append, NULL);
    }
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
    return is_done;
}

char *demangle_in_helper(const char *name)
{
    if (is_mangled(name) && try_demangle(name))
        return format_text("%.*s", (int)output_size, output);
    return format_text("%s", name);
}

static void answer_names(void)
{
    static struct reply reply;
    char name[LONGEST_MANGLED + 1];
    ssize_t size;

    if (!sandbox_enter())
        return;
    while ((size = packet_receive(HELPER_SOCKET, name, LONGEST_MANGLED, NULL, 0)) > 0) {
        uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

        name[size] = '\0';
        size_t length = try_demangle(name) ? output_size : 0;
        memcpy(reply.text, output, length);
        reply.cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
        packet_send(HELPER_SOCKET, &reply, offsetof(struct reply, text) + length, -1, 0);
    }
}

HELPER_MAIN(DEMANGLER, answer_names)

/* Returns the length of the reply's text, or -errno. The helper lasts as long as the collector. */
static ssize_t ask(const char *name, struct reply *reply)
{
    static struct helper helper;
    const ssize_t head = offsetof(struct reply, text);
    ssize_t size = helper.pid ? 0 : helper_start(&helper, DEMANGLER);

    size = size ?: packet_send(helper.socket, name, strlen(name), -1, MSG_DONTWAIT);
    size = size ?: helper_await(&helper, reply, head + LONGEST_DEMANGLED, NULL, ANSWER_PATIENCE_NS);
    if (size >= head)
        return size - head;
    helper_kill(&helper, 0);
    return size < 0 ? size : -EBADMSG;
}

char *demangle(const char *name, struct demangling_costs *costs, uint32_t pid)
{
    static struct reply reply;

    if (!is_mangled(name))
        return format_text("%s", name);
    costs->by_pid.value_size = sizeof(uint64_t);

    uint64_t *spent_ns = table_get(&costs->by_pid, &pid, sizeof pid), start_ns = now_ns();
    if (*spent_ns >= PROCESS_ALLOWANCE_NS)
        return format_text("%s", name);

    ssize_t length = ask(name, &reply);
    if (length == -EPIPE) /* something else may have ended the helper since the last name */
        length = ask(name, &reply);

    uint64_t ns = MIN(length < 0 ? UINT64_MAX : reply.cpu_ns, now_ns() - start_ns);
    *spent_ns += ns < SLOW_NAME_NS ? ns : SLOW_NAME_FACTOR * ns;
    return length > 0 ? format_text("%.*s", (int)length, reply.text) : format_text("%s", name);
}
