/* Concurrency figures and findings, as parts of the JSON report. */
#pragma once

#include "collector/advice/report.h"
#include "collector/util/json.h"

/* Writes the members "concurrency" and "findings" of the open object. */
void put_advice_json(struct json *json, const struct report *report);

/* The members `range` and `source`. */
void put_source_json(struct json *json, const struct profile *profile, uint32_t stack);
