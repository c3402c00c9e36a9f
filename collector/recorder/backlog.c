#include "collector/recorder/backlog.h"

size_t backlog_add(struct backlog *backlog, const struct event *event, bool is_late)
{
    struct held_event held = {*event, is_late};

    backlog->is_simulated |= event->kind == EVENT_STATUS && event->status.flags & GPUTAP_SIMULATED;
    bytes_put(&backlog->bytes, &held, sizeof held);
    if (event->tail_size)
        bytes_put(&backlog->bytes, event->tail, event->tail_size);
    return sizeof held + event->tail_size;
}

bool backlog_next(struct backlog *backlog, struct held_event *held)
{
    if (backlog->read == backlog->bytes.count)
        return false;
    memcpy(held, backlog->bytes.at + backlog->read, sizeof *held);
    held->event.tail = backlog->bytes.at + backlog->read + sizeof *held;
    backlog->read += sizeof *held + held->event.tail_size;
    return true;
}

void backlog_free(struct backlog *backlog)
{
    vec_free(&backlog->bytes);
}
