/* What a collector can ask of an agent. docs/probes.md describes requests for other collectors. */
#pragma once

#include "common/hash.h"

/* Asked for through a probe's semaphore, or in RING_VARIABLE. */
enum request {
    REQUEST_ALL = 1 << 0,
    REQUEST_TIMELINE = 1 << 1,
    REQUEST_PC_SAMPLING = 1 << 2,
    REQUEST_OPTIONAL_TIMELINE = 1 << 8, /* the agent grants it only within its budgets */
};

/*
 * A request's parameters are NAME=VALUE pairs with a space between. A command gets them in this
 * variable, and a running program in its struct gputap_mailbox. An agent skips names that it does
 * not know.
 */
#define PARAMETERS_VARIABLE "GPUTAP_REQUEST"
#define PARAMETER_PC_RATE "pc_rate" /* most pairs of instruction and stall reason a second */
#define PARAMETER_STEP "step"       /* the range that begins a step: its key, in hexadecimal */

/* A range's name may have any characters, and so goes by a hash. */
static inline uint64_t range_key_of(const char *name)
{
    return hash_bytes(name, strlen(name), 0) | 1;
}
