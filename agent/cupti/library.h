/* Finds and loads libcupti.so. Loading does not start CUPTI: a session does. Worker only. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cupti_library;

/* Says why if there is no usable CUPTI. The library is never unloaded. */
int cupti_load(const struct cupti_library **loaded, char *why, size_t size);

/* This accepts NULL, and what a failed cupti_load has left. */
uint32_t cupti_version(const struct cupti_library *cupti);

void *cupti_handle(const struct cupti_library *cupti); /* from dlopen */
bool cupti_can_visit(const struct cupti_library *cupti);
bool cupti_can_stop_tracing(const struct cupti_library *cupti);
