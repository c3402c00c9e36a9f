/* The GPUs' own figures in JSON; docs/commands.md lists the fields. */
#pragma once

#include "collector/advice/report.h"
#include "collector/util/json.h"

void put_gpus_json(struct json *json, const struct report *report);

/* A member of a kernel's object, if the recording was made with --counters. */
void put_bound_json(struct json *json, const struct report *report, const struct kernel_row *row);
