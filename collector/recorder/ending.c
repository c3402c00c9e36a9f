#include "collector/recorder/ending.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bpf/settings.h"
#include "collector/capture/ledger_file.h"
#include "collector/recorder/accounting.h"

struct reading {
    struct dictionary *dictionary;
    struct process *process;
};

/* Unlike a signal, this also works for a process whose parent has not waited for it yet. */
bool ending_has_come(const struct process *process)
{
    if (process->pid & FOREIGN_PID)
        return false;

    int handle = (int)syscall(SYS_pidfd_open, process->pid, 0);
    if (handle < 0)
        return errno == ESRCH;

    bool has_ended = poll(&(struct pollfd){handle, POLLIN, 0}, 1, 0) > 0;
    close(handle);
    return has_ended;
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
}

void ending_record(struct dictionary *dictionary, struct process *process, struct ledgers *ledgers)
{
    if (!process->has_status || process->is_cut_off || process->has_moved ||
        process->flags & GPUTAP_EXITING)
        return;
    process->flags |= PROCESS_ENDED_ABRUPTLY;

    int file = ledgers ? ledgers_file(ledgers, process->instance) : -1;
    file = file >= 0 ? file : ledger_search_file(process->ledger);
    if (file >= 0 && ledger_file_read(file, process->instance, take_count,
                                      &(struct reading){dictionary, process}))
        process->flags |= PROCESS_COUNTED_TO_END;
    accounting_write_last_tick(dictionary, process);
    accounting_write_process(dictionary, process);
}
