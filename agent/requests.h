/*
 * The one place that reads what collectors ask for: from the probes' semaphores, the shared-memory
 * ring, the mailbox and PARAMETERS_VARIABLE. Worker only.
 */
#pragma once

#include "agent/sources/source.h"

/* Once. Takes the parameters of the collector that started this program, if one did. */
void requests_init(void);

struct requests requests_read(void);

/* Where a collector may write parameters. */
const struct gputap_mailbox *requests_mailbox(void);
