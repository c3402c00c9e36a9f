/*
 * A request that is made of one process for a while, beside the probes that are attached there
 * already. For the collecting thread. No function waits.
 */
#pragma once

#include "collector/capture/targets.h"

struct added_request {
    struct attacher *attacher;
    enum request request;
    struct examination *examination; /* while the probes are looked up */
    struct attach_order *order;      /* while they are being attached */
    struct attachment attachment;
    bool is_made; /* the agent can see it, or could before it was withdrawn */
    int error;    /* -ENOENT if the agent does not know the request */
};

/* The agent repeats its names too, for a listener that has not heard them. */
void added_request_make(struct added_request *added, struct targets *targets, pid_t pid,
                        enum request request);

void added_request_poll(struct added_request *added);
void added_request_end_names(struct added_request *added);

/* Returns false if it must be called again later, which it need not be once the attacher has
 * stopped. */
bool added_request_withdraw(struct added_request *added);
