/* A process's record, its ticks of launch counts, and its losses and counters. */
#pragma once

#include "collector/capture/decode.h"
#include "collector/recorder/dictionary.h"

void books_write_process(struct dictionary *dictionary, const struct process *process);

/* Writes the devices that the recording does not have yet. */
void books_take_devices(struct dictionary *dictionary, struct process *process,
                        const struct event *devices);

/* Writes the tick that this status closes. `time_ns` is its time since the recording started. */
void books_take_status(struct dictionary *dictionary, struct process *process,
                       const struct event *status, uint64_t time_ns);

void books_take_ring_losses(struct process *process, const struct gputap_losses *losses);

/* Writes what has been added to the losses and counters since the last call. */
void books_write_amounts(struct dictionary *dictionary, struct process *process);

/* Books the launches that are left without kernels, and for no cause that the agent gave. */
void books_close(struct process *process);
