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

/*
 * The process chose both the address and the instance, and may since have execed a setuid program.
 * The descriptor stays with the program that it was opened on, so look for the agent after opening.
 */
static int write_to_process(pid_t pid, const struct event *status, const char *parameters)
{
    struct maps maps = {0};
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/mem", pid);

    int memory = open(path, O_RDWR | O_CLOEXEC);
    if (memory < 0)
        return -errno;

    int error = maps_read(&maps, pid) ?: has_agent(&maps) ? 0 : -ESTALE;
    error = error ?: mailbox_write(memory, status->status.mailbox, status->instance, parameters);
    maps_free(&maps);
    close(memory);
    return error;
}

void mailbox_deliver(struct targets *targets, const struct event *status, const char *parameters)
{
    struct target *target = targets_find(targets, (pid_t)status->pid);

    if (!target || !target->attachment.links.count || status->status.flags & GPUTAP_EXITING ||
        (target->mailbox.is_tried && target->mailbox.instance == status->instance))
        return;
    target->mailbox.is_tried = true;
    target->mailbox.instance = status->instance;

    int error =
        status->status.mailbox ? write_to_process(target->pid, status, parameters) : -ENOSYS;
    if (!error || target->mailbox.has_warned)
        return;
    target->mailbox.has_warned = true;
    say("warning: %s was not delivered to PID %d: %s", parameters, target->pid,
        error == -ENOSYS   ? "its agent is too old to take parameters"
        : error == -ESTALE ? "the agent that answered is no longer there"
                           : strerror(-error));
}
