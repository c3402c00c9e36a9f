/* Reads an agent's ledger (common/ledger.h), and finds that of a process which is no command of
 * ours. */
#pragma once

#include "collector/capture/environment.h"
#include "collector/util/task.h"
#include "common/ledger.h"

typedef void count_handler(void *context, const struct gputap_count *count);

/* Visits what an agent counted and never sent. Returns whether that is all of it. */
bool ledger_file_read(int file, uint64_t instance, count_handler *visit, void *context);

/* Gives the variables that the agent saw as it started, which may be none. */
void ledger_file_read_variables(int file, struct environment *environment);

/* It holds the file until task_drop. */
struct ledger_search {
    struct task task;
    pid_t pid;
    uint64_t address;
    int file;
};

/* `address` is where the process says that it has mapped its ledger. This needs CAP_SYS_ADMIN. */
struct ledger_search *ledger_search_start(pid_t pid, uint64_t address);

/* -1 if none has been found by now. Accepts NULL. */
int ledger_search_file(const struct ledger_search *search);
