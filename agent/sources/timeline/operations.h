/* The GPU's side of a timeline: CUPTI's records, as messages. One record reader at a time. */
#pragma once

#include "agent/cupti/listener.h"

/* The messages that are being filled. */
struct operations {
    struct {
        struct gputap_message head;
        struct gputap_operation at[200];
    } work;
    struct {
        struct gputap_message head;
        struct gputap_stream at[80];
    } streams;
};

void operations_send(struct operations *operations, const struct record_batch *batch);
