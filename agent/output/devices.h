/* The GPUs that this process can see. Worker only, and only once the driver has started. */
#pragma once

#include <gputap/messages.h>

void devices_send(void);

/* NULL if the driver did not describe it. */
const struct gputap_device *device_at(unsigned number);
