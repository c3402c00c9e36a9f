/* What the fuzzers do with a profile that has been fed. */
#pragma once

#include "collector/profile/reader.h"
#include "collector/views/advice_text.h"

/* Puts it through every view, and frees it. */
static inline void view_and_free(struct profile *profile)
{
    static view *const views[] = {view_text, view_json,     view_folded, view_pprof,
                                  view_html, view_perfetto, view_advice};
    struct report report;
    FILE *out = fopen("/dev/null", "we");

    profile_finish(profile);
    report_compute(&report, profile);
    for (size_t i = 0; i < COUNT_OF(views); i++)
        views[i](out, &report, &(struct view_options){.title = "", .details = true});
    report_free(&report);
    profile_free(profile);
    fclose(out);
}
