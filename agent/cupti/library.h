/* Finds and loads libcupti.so. Loading does not start CUPTI: a session does. Worker only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cupti_library;

/* Raises a fault if there is no usable CUPTI. The library is never unloaded. */
int cupti_load(const struct cupti_library **loaded);

/* These accept NULL, and what a failed cupti_load has left. */
uint32_t cupti_version(const struct cupti_library *cupti);
bool cupti_is_simulated(const struct cupti_library *cupti);
