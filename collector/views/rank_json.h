/* The members of the JSON report that are about jobs, ranks and collectives. */
#pragma once

#include "collector/advice/report.h"
#include "collector/util/json.h"

/* The members `pid` and `rank`. */
void put_process_json(struct json *json, const struct profile *profile, uint32_t process);

void put_jobs_json(struct json *json, const struct report *report);
