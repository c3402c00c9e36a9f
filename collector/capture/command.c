#include "collector/capture/command.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/capture/library.h"
#include "collector/util/fail.h"
#include "collector/util/files.h"
#include "common/ledger.h"
#include "common/request.h"
#include "common/ring.h"
#include "common/values.h"

#define START_VARIABLE "GPUTAP_START"

static int become_invoking_user(void)
{
    uid_t uid;
    gid_t gid;

    if (!invoking_user(&uid, &gid))
        return 0;

    const struct passwd *user = getpwuid(uid);
    if (user) {
        setenv("HOME", user->pw_dir, true);
        setenv("USER", user->pw_name, true);
        setenv("LOGNAME", user->pw_name, true);
    }
    return (user ? initgroups(user->pw_name, gid) : setgroups(1, &gid)) || setgid(gid) ||
           setuid(uid);
}

static bool is_another_tool(const char *variable)
{
    const char *path = getenv(variable);
    return path && *path && !has_agent_name(path);
}

static void set_or_unset(const char *variable, const char *value)
{
    if (value)
        setenv(variable, value, true);
    else
        unsetenv(variable);
}

/* A scheduler's prolog may set one for every job, to hold off the node's collector. */
static bool inherits_delay(void)
{
    const char *start = getenv(START_VARIABLE) ?: "";

    return !value_is(start, "") && !value_is(start, "demand") && !value_is(start, "load");
}

/* Runs in the forked child, and returns only if it fails. */
static void run(char *const *arguments, struct injection injection,
                const struct inheritance *inheritance)
{
    setenv("CUDA_INJECTION64_PATH", injection.library, true);
    if (!is_another_tool("NVTX_INJECTION64_PATH"))
        setenv("NVTX_INJECTION64_PATH", injection.library, true);
    set_or_unset(RING_VARIABLE, injection.ring);
    set_or_unset(PARAMETERS_VARIABLE, injection.parameters);
    if (inherits_delay())
        unsetenv(START_VARIABLE);
    set_or_unset(LEDGER_VARIABLE, injection.ledgers);
    setrlimit(RLIMIT_NOFILE, &inheritance->open_files);
    if (inheritance->ignores_child_signal)
        signal(SIGCHLD, SIG_IGN);
    sigprocmask(SIG_SETMASK, &inheritance->signal_mask, NULL);
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
    if (become_invoking_user() == 0)
        execvp(arguments[0], arguments);
}

pid_t command_start(char *const *arguments, struct injection injection,
                    const struct inheritance *inheritance)
{
    int ends[2], error = 0;

    if (is_another_tool("CUDA_INJECTION64_PATH"))
        say("warning: the command gets gputap in place of %s, since CUDA injects one library",
            getenv("CUDA_INJECTION64_PATH"));
    if (inherits_delay())
        say("the command is profiled from its start, without the delay of " START_VARIABLE
            "; to keep that, run `env " START_VARIABLE "=TIME COMMAND` as the command");
    if (pipe2(ends, O_CLOEXEC))
        return fail(-errno, "cannot start %s: %s", arguments[0], strerror(errno));

    pid_t pid = fork();
    if (pid == 0) {
        run(arguments, injection, inheritance);
        error = errno;
        _exit(write_all(ends[1], &error, sizeof error) ? 1 : 127);
    }
    error = pid < 0 ? errno : 0;
    close(ends[1]);
    /* The pipe closes unused if exec works. */
    if (pid > 0 && read(ends[0], &error, sizeof error) > 0)
        waitpid(pid, NULL, 0);
    close(ends[0]);
    return error ? fail(-error, "cannot run %s: %s", arguments[0], strerror(error)) : pid;
}

int command_exit_code(int status)
{
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
