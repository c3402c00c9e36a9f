/* Records a process's description, devices, ticks of launch counts, losses and counters. */
#pragma once

#include "collector/capture/decode.h"
#include "collector/recorder/dictionary.h"

void accounting_write_process(struct dictionary *dictionary, const struct process *process);

/* Writes the devices that the recording does not have yet. */
void accounting_take_devices(struct dictionary *dictionary, struct process *process,
                             const struct event *devices);

/* Adds to the tick in progress. */
void accounting_take_count(struct dictionary *dictionary, struct process *process,
                           const struct gputap_count *count);

/* Writes the exact sums that a visit has traced. */
void accounting_take_tallies(struct dictionary *dictionary, struct process *process,
                             const struct event *tallies);

/* Writes the tick in progress, if it has counts, for a process that will send no more status. */
void accounting_write_last_tick(struct dictionary *dictionary, struct process *process);

/* Writes the tick that this status closes. `time_ns` is its time since the recording started. */
void accounting_take_status(struct dictionary *dictionary, struct process *process,
                            const struct event *status, uint64_t time_ns);

/* Call when the process has defined a name, which its last status may have used already. */
void accounting_take_name(struct dictionary *dictionary, struct process *process, uint64_t id);

void accounting_take_ring_losses(struct process *process, const struct gputap_losses *losses);

/* Writes what has been added to the losses and counters since the last call. */
void accounting_write_amounts(struct dictionary *dictionary, struct process *process);

/* Counts as lost the launches that have no kernels, where the agent gave no cause, and balances the
 * books. */
void accounting_close(struct process *process);
