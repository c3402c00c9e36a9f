#include "agent/base/log.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum {
    MAX_WARNINGS = 16
};

static atomic_bool debug;
static atomic_uint warnings;

/* A closed pipe on standard error must not kill the program, nor may the write cancel a thread. */
static void write_harmlessly(const char *line, size_t length)
{
    sigset_t pipe_only, old_mask, pending;
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    sigemptyset(&pipe_only);
    sigaddset(&pipe_only, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_only, &old_mask);
    sigpending(&pending);
    if (write(STDERR_FILENO, line, length) < 0 && errno == EPIPE && !sigismember(&pending, SIGPIPE))
        sigtimedwait(&pipe_only, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
    pthread_setcancelstate(cancel_state, NULL);
}

__attribute__((format(printf, 1, 0))) static void log_line(const char *format, va_list arguments)
{
    char line[640];
    int saved_errno = errno;
    size_t length = (size_t)snprintf(line, sizeof line, "gputap[%d]: ", getpid());

    length += (size_t)vsnprintf(line + length, sizeof line - length, format, arguments);
    length = MIN(length, sizeof line - 1);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)line[i] < ' ' || line[i] == 0x7f)
            line[i] = '?';
    line[length] = '\n';
    write_harmlessly(line, length + 1);
    errno = saved_errno;
}

void log_warning(const char *format, ...)
{
    va_list arguments;

    if (atomic_fetch_add(&warnings, 1) >= MAX_WARNINGS)
        return;
    va_start(arguments, format);
    log_line(format, arguments);
    va_end(arguments);
}

void log_debug(const char *format, ...)
{
    va_list arguments;

    if (!atomic_load_explicit(&debug, memory_order_relaxed))
        return;
    va_start(arguments, format);
    log_line(format, arguments);
    va_end(arguments);
}

void log_enable_debug(void)
{
    debug = true;
}
