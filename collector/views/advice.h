/* Concurrency figures and findings, as parts of the reports and as the output of `gputap advise`.
 */
#pragma once

#include "collector/views/views.h"

view view_advice;

void put_concurrency_text(FILE *out, const struct report *report,
                          const struct view_options *options);
void put_findings_in_brief(FILE *out, const struct report *report, const char *title);

/* The members "concurrency" and "findings" of a JSON object. */
void put_advice_json(FILE *out, const struct report *report);

/* The data for the page's timeline, as a JSON object. */
void put_timeline_json(FILE *out, const struct profile *profile, bool full_names);
