/* Gives a request's parameters to a running agent, through its struct gputap_mailbox. */
#pragma once

#include "collector/capture/decode.h"
#include "collector/capture/targets.h"

/*
 * Call it with each status event. It writes once to each agent instance in a process that we are
 * attached to, and warns once for each process where it cannot.
 */
void mailbox_deliver(struct targets *targets, const struct event *status, const char *parameters);

/* `memory` is /proc/PID/mem. Returns 0 or -errno: -ESTALE if the mailbox is not that instance's. */
int mailbox_write(int memory, uint64_t address, uint64_t instance, const char *parameters);
