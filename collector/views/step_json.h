/*
 * The parts of the JSON report that are in the program's own terms: steps, idle time and modules.
 */
#pragma once

#include "collector/advice/report.h"
#include "collector/util/json.h"

/* Members of a process's object. */
void put_steps_json(struct json *json, const struct report *report, uint32_t process);

/* Members of the report's object. */
void put_breakdown_json(struct json *json, const struct report *report);

/* The member `group` of a row, if the profile is split. */
void put_group_json(struct json *json, const struct profile *profile, uint32_t group);
