/* The status message, which closes each tick and tells collectors how the agent is. Worker only. */
#pragma once

#include "agent/presence.h"

/* `flags` is enum gputap_status_flag, beyond those that CUPTI's presence implies. */
void status_send(struct presence *presence, enum gputap_state state, uint32_t flags);
