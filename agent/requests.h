/*
 * The one place that reads what collectors ask for: from the probes' semaphores, the shared-memory
 * ring, the mailbox and PARAMETERS_VARIABLE. Worker only.
 */
#pragma once

#include "agent/sources/source.h"

/* Once. Takes the parameters of the collector that started this program, if one did. */
void requests_init(void);

/*
 * REQUEST_OPTIONAL_TIMELINE is in the set only while nothing else is asked for. Once it is granted,
 * REQUEST_TIMELINE is there too, until the collector stops asking or half a minute has passed.
 */
struct requests requests_read(void);

void requests_grant_timeline(void);

/* For how long a granted timeline has run since the last call. */
uint64_t requests_take_granted_ns(void);

/* Where a collector may write parameters. */
const struct gputap_mailbox *requests_mailbox(void);
