/* Which GPU or MIG instance is meant. A simulated one is never the same as a real one. */
#pragma once

#include <gputap/messages.h>
#include <stdbool.h>
#include <stdint.h>

/* It has no padding, and zeros after the UUID, so it can be a table's key. */
struct gpu_key {
    char uuid[47]; /* as nvidia-smi writes it */
    bool is_simulated;
};

struct gpu_key gpu_key_of(const struct gputap_device *device, bool is_simulated);
struct gpu_key gpu_key_named(const char *uuid, bool is_simulated);
