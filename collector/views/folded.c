/* The report as folded stacks: one line a call path, and its GPU time, or idle time, in
 * nanoseconds. */
#include "collector/profile/locations.h"
#include "collector/util/escape.h"
#include "collector/views/views.h"

int view_folded(FILE *out, const struct report *report, const struct view_options *options)
{
    struct table lines = {.value_size = sizeof(double)};
    struct locations locations;

    locations_init(&locations, report->estimate.profile, options->full_names);
    if (!options->idle)
        locations_sum_paths(&locations, &report->estimate.paths, &lines);
    for (size_t i = 0; options->idle && i < report->uses.count; i++)
        locations_sum_paths(&locations, &report->uses.at[i].idle_paths, &lines);
    table_each (line, &lines) {
        const uint32_t *ids = table_key(&lines, line);
        for (size_t i = 0; i < table_key_size(&lines, line) / sizeof *ids; i++) {
            char *label = location_label(&locations, ids[i]);
            fputs(i ? ";" : "", out);
            put_text_without(out, label, ";");
            free(label);
        }
        fprintf(out, " %.0f\n", *(const double *)table_value(&lines, line));
    }
    table_free(&lines);
    locations_free(&locations);
    return 0;
}
