#include "collector/capture/added_request.h"

void added_request_make(struct added_request *added, struct targets *targets, pid_t pid,
                        enum request request)
{
    const struct target *target = targets_find(targets, pid);

    *added = (struct added_request){&targets->attacher, request, .error = -ESRCH};
    if (!target || target->state != TARGET_ATTACHED)
        return;
    added->error = 0;
    added->examination = examine_probes(pid, &target->maps);
}

static void end_examination(struct added_request *added)
{
    if (added->examination)
        task_drop(&added->examination->task);
    added->examination = NULL;
}

static void take_examination(struct added_request *added)
{
    added->error = added->examination->task.error;
    if (!added->error) {
        added->order = added->examination->order;
        added->examination->order = NULL;
        added->order->request = added->request;
        attacher_attach(added->attacher, added->order);
    }
    end_examination(added);
}

void added_request_poll(struct added_request *added)
{
    if (added->examination && task_is_done(&added->examination->task))
        take_examination(added);
    if (!added->order || (added->attacher->is_running && !added->order->is_done))
        return;
    added->error = added->order->error;
    added->is_made = !added->error;
    added->attachment = added->order->attachment;
    attach_order_free(added->order);
    added->order = NULL;
}

void added_request_end_names(struct added_request *added)
{
    if (added->attacher->is_running && added->attachment.name_requests.count)
        attacher_remove(added->attacher, &added->attachment.name_requests, false);
}

bool added_request_withdraw(struct added_request *added)
{
    end_examination(added);
    added_request_poll(added);
    added_request_end_names(added);
    if (!added->attacher->is_running)
        usdt_detach(&added->attachment);
    else if (added->attachment.links.count)
        attacher_remove(added->attacher, &added->attachment.links, true);
    return !added->order;
}
