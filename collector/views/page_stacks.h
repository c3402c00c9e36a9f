/* The call paths of the HTML report, kept apart by process. page/data.js describes the form. */
#pragma once

#include <stdio.h>

#include "collector/advice/report.h"

void put_stacks_json(FILE *out, const struct report *report, bool full_names);
