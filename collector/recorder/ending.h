/* Records a process that ended without a last status: it was killed, crashed or execed. */
#pragma once

#include "collector/capture/ledgers.h"
#include "collector/recorder/dictionary.h"

/* Call it first. */
void ending_watch(struct process *process);

/* Whether the process has exited. False if that cannot be known. */
bool ending_has_come(const struct process *process);

/*
 * For a process that has ended. If its agent was still collecting, marks the end as abrupt and
 * writes a last tick, with the counts from its ledger. `ledgers` may be NULL.
 */
void ending_record(struct dictionary *dictionary, struct process *process, struct ledgers *ledgers);

/* These take hold of the process's ledger while it lives, and let go of all. */
void ending_prepare(struct process *process, const struct gputap_status *status,
                    struct ledgers *ledgers);
void ending_let_go(struct process *process, struct ledgers *ledgers);
