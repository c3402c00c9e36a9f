#include "collector/recorder/ending.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bpf/settings.h"
#include "collector/capture/ledger_file.h"
#include "collector/recorder/accounting.h"
#include "collector/util/files.h"
#include "collector/util/prefix.h"

/* The kernel's PIDFD_GET_INFO, which is newer than the headers that gputap builds with. */
struct pidfd_answer {
    uint64_t mask;
    char unused[52];
    int32_t exit_status;
};

#define PIDFD_ASK _IOWR(0xff, 11, struct pidfd_answer)
#define PIDFD_ANSWER_EXIT 8U

struct reading {
    struct dictionary *dictionary;
    struct process *process;
};

void ending_watch(struct process *process)
{
    process->pidfd =
        process->pid & FOREIGN_PID ? -1 : (int)syscall(SYS_pidfd_open, process->pid, 0);
}

/* Unlike a signal, a pidfd also works for a process whose parent has not waited for it yet. */
bool ending_has_come(const struct process *process)
{
    if (process->pidfd >= 0)
        return poll(&(struct pollfd){process->pidfd, POLLIN, 0}, 1, 0) > 0;
    return !(process->pid & FOREIGN_PID) && kill((pid_t)process->pid, 0) && errno == ESRCH;
}

/* Until its parent has waited for it, the status is the last field of its stat file. */
static bool read_zombie_status(const struct process *process, int *status)
{
    char text[2048];

    if (read_proc((pid_t)process->pid, "stat", text, sizeof text) <= 0 || !strrchr(text, ')') ||
        !has_prefix(strrchr(text, ')'), ") Z "))
        return false;
    *status = (int)strtol(strrchr(text, ' '), NULL, 10);
    return true;
}

/* After that, Linux 6.15 and later give it through a pidfd. */
static bool ask_for_status(const struct process *process, int *status)
{
    struct pidfd_answer answer = {.mask = PIDFD_ANSWER_EXIT};

    if (ioctl(process->pidfd, PIDFD_ASK, &answer) || !(answer.mask & PIDFD_ANSWER_EXIT))
        return false;
    *status = answer.exit_status;
    return true;
}

/* If the agent is gone and the process is not, it has execed. */
static bool has_exited_or_execed(const struct process *process)
{
    int status;

    if (process->pidfd >= 0 && !ending_has_come(process))
        return true;
    return (read_zombie_status(process, &status) || ask_for_status(process, &status)) &&
           WIFEXITED(status);
}

static void take_count(void *context, const struct gputap_count *count)
{
    const struct reading *reading = context;

    accounting_take_count(reading->dictionary, reading->process, count);
}

void ending_prepare(struct process *process, const struct gputap_status *status,
                    struct ledgers *ledgers)
{
    if (status->ledger && !process->ledger && !(process->pid & FOREIGN_PID) &&
        (!ledgers || ledgers_file(ledgers, process->instance) < 0))
        process->ledger = ledger_search_start((pid_t)process->pid, status->ledger);
}

void ending_let_go(struct process *process, struct ledgers *ledgers)
{
    if (ledgers)
        ledgers_drop(ledgers, process->instance);
    task_drop((struct task *)process->ledger);
    process->ledger = NULL;
    if (process->pidfd >= 0)
        close(process->pidfd);
    process->pidfd = -1;
}

void ending_record(struct dictionary *dictionary, struct process *process, struct ledgers *ledgers)
{
    if (!process->has_status || process->is_cut_off || process->has_moved ||
        process->flags & GPUTAP_EXITING)
        return;
    process->flags |=
        PROCESS_ENDED_ABRUPTLY | (has_exited_or_execed(process) ? PROCESS_SKIPPED_EXIT : 0);

    int file = ledgers ? ledgers_file(ledgers, process->instance) : -1;
    file = file >= 0 ? file : ledger_search_file(process->ledger);
    if (file >= 0 && ledger_file_read(file, process->instance, take_count,
                                      &(struct reading){dictionary, process}))
        process->flags |= PROCESS_COUNTED_TO_END;
    accounting_write_last_tick(dictionary, process);
    accounting_write_process(dictionary, process);
}
