#include "collector/capture/mailbox.h"

#include <fcntl.h>
#include <unistd.h>

#include "collector/util/fail.h"

int mailbox_write(int memory, uint64_t address, uint64_t instance, const char *parameters)
{
    struct gputap_mailbox mailbox;

    if (address > INT64_MAX - sizeof mailbox ||
        pread(memory, &mailbox, sizeof mailbox, (off_t)address) != sizeof mailbox)
        return -EFAULT;
    if (mailbox.instance != instance)
        return -ESTALE;

    int size = snprintf(mailbox.parameters, sizeof mailbox.parameters, "%s\n", parameters) + 1;
    if ((size_t)size > sizeof mailbox.parameters)
        return -E2BIG;
    address += offsetof(struct gputap_mailbox, parameters);
    return pwrite(memory, mailbox.parameters, (size_t)size, (off_t)address) == size ? 0 : -EIO;
}

/* A task, since the process can keep its memory locked, or have the mailbox on a hung mount. */
struct delivery {
    struct task task;
    pid_t pid;
    uint64_t address, instance;
    char parameters[sizeof((struct gputap_mailbox *)NULL)->parameters + 1];
};

/*
 * The process chose both the address and the instance, and may since have execed a setuid program.
 * The descriptor stays with the program that it was opened on, so look for the agent after opening.
 */
static int write_to_process(const struct delivery *delivery)
{
    struct maps maps = {0};
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/mem", delivery->pid);

    int memory = open(path, O_RDWR | O_CLOEXEC);
    if (memory < 0)
        return -errno;

    int error = maps_read_in_task(&maps, delivery->pid) ?: has_agent(&maps) ? 0 : -ESTALE;
    error =
        error ?: mailbox_write(memory, delivery->address, delivery->instance, delivery->parameters);
    maps_free(&maps);
    close(memory);
    return error;
}

static void run_delivery(struct task *task)
{
    task->error = write_to_process((struct delivery *)task);
}

static int deliver(const struct event *status, const char *parameters)
{
    struct delivery *delivery = allocate(1, sizeof *delivery);

    *delivery = (struct delivery){
        {.work = run_delivery}, (pid_t)status->pid, status->status.mailbox, status->instance, ""};
    snprintf(delivery->parameters, sizeof delivery->parameters, "%s", parameters);
    task_start_for(&delivery->task, delivery->pid);
    if (!task_wait_briefly(&delivery->task, delivery->pid))
        return -ETIMEDOUT;

    int error = delivery->task.error;
    task_drop(&delivery->task);
    return error;
}

void mailbox_deliver(struct targets *targets, const struct event *status, const char *parameters)
{
    struct target *target = targets_find(targets, (pid_t)status->pid);

    if (!target || !(target->order || target->attachment.links.count) ||
        status->status.flags & GPUTAP_EXITING ||
        (target->mailbox.is_tried && target->mailbox.instance == status->instance))
        return;
    target->mailbox.is_tried = true;
    target->mailbox.instance = status->instance;

    int error = status->status.mailbox ? deliver(status, parameters) : -ENOSYS;
    if (!error || target->mailbox.has_warned)
        return;
    target->mailbox.has_warned = true;
    say("warning: %s was not delivered to PID %d: %s", parameters, target->identity.pid,
        error == -ENOSYS   ? "its agent is too old to take parameters"
        : error == -ESTALE ? "the agent that answered is no longer there"
                           : strerror(-error));
}
