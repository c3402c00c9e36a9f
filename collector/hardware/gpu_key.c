#include "collector/hardware/gpu_key.h"

#include <stdio.h>
#include <string.h>

struct gpu_key gpu_key_of(const struct gputap_device *device, bool is_simulated)
{
    /* The driver names a MIG instance as in "NVIDIA H100 80GB HBM3 MIG 1g.10gb". */
    bool is_mig = memmem(device->name, strnlen(device->name, sizeof device->name), " MIG ", 5);
    struct gpu_key key = {.is_simulated = is_simulated};
    char *at = stpcpy(key.uuid, is_mig ? "MIG" : "GPU");

    for (int i = 0; i < 16; i++)
        at += snprintf(at, 4, "%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                       device->uuid[i]);
    return key;
}

struct gpu_key gpu_key_named(const char *uuid, bool is_simulated)
{
    struct gpu_key key = {.is_simulated = is_simulated};

    memcpy(key.uuid, uuid, strnlen(uuid, sizeof key.uuid - 1));
    return key;
}
