/* The GPU's side of a timeline: CUPTI's records, as messages. Hold the correlation lock. */
#pragma once

#include "agent/names.h"
#include "common/cupti_abi.h"

/* `record` may be of any kind. */
void operations_add(const void *record);
void operations_flush(void);

/* A kernel's record as both samples and timelines send it. */
struct gputap_kernel kernel_as_message(const struct cupti_kernel *kernel, const struct name *name);
