/* The members of the JSON report that are about GPU memory and stuck GPUs. */
#pragma once

#include "collector/advice/report.h"
#include "collector/util/json.h"

void put_memory_json(struct json *json, const struct profile *profile);
void put_pauses_json(struct json *json, const struct report *report);
