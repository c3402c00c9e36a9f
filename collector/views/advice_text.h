/* Concurrency figures and findings as text: parts of the report, and `gputap advise`. */
#pragma once

#include "collector/views/views.h"

view view_advice;

void put_concurrency_text(FILE *out, const struct report *report,
                          const struct view_options *options);
void put_findings_in_brief(FILE *out, const struct report *report, const char *title);
