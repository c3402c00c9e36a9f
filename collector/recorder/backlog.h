/*
 * The events of a process whose labels are not yet known. A reader decides from the labels whether
 * it keeps a process, so nothing that the process has measured may be written before them.
 */
#pragma once

#include "collector/capture/decode.h"
#include "collector/util/vec.h"

struct backlog {
    struct bytes bytes;
    size_t read;
    bool is_simulated; /* a status here says so, which is a label too */
};

struct held_event {
    struct event event;
    bool is_late; /* it came after recorder_wind_down */
};

/* Copies the event. Returns the bytes that this takes. */
size_t backlog_add(struct backlog *backlog, const struct event *event, bool is_late);

/* Gives the events in order. Each lasts until backlog_free. */
bool backlog_next(struct backlog *backlog, struct held_event *held);
void backlog_free(struct backlog *backlog);
