/* The status message, which closes each tick and tells collectors how the agent is. Worker only. */
#pragma once

#include "agent/cupti/library.h"
#include "agent/sources/source.h"

/* `cupti` may be NULL. `flags` is enum gputap_status_flag, beyond those that the session implies.
 */
void status_send(const struct source_context *context, const struct cupti_library *cupti,
                 enum gputap_state state, uint32_t flags);
