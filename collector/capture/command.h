/* Starts the command to be profiled, as it would have started without us but for the agent. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

/* What the collector changes about itself, and the command must not inherit. */
struct inheritance {
    sigset_t signal_mask;
    struct rlimit open_files;
    bool ignores_child_signal;
};

struct injection {
    const char *library;
    const char *ring;       /* the value of RING_VARIABLE, or NULL */
    const char *parameters; /* the value of PARAMETERS_VARIABLE, or NULL */
    const char *ledgers;    /* the value of LEDGER_VARIABLE, or NULL */
};

/* Under sudo it runs as the user who ran sudo. Returns its PID, or reports and returns -errno. */
pid_t command_start(char *const *arguments, struct injection injection,
                    const struct inheritance *inheritance);

/* A status from waitpid, as a shell would give it. */
int command_exit_code(int status);
