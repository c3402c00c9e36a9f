#include "collector/views/memory_text.h"

#include "collector/profile/holders.h"
#include "collector/profile/process.h"

enum {
    HOLDERS_IN_BRIEF = 6
};

static void put_holders(FILE *out, const struct profile *profile,
                        const struct process_memory *memory, double peak_bytes, bool all)
{
    struct holder_rows rows = holders_at(profile, &memory->peak, peak_bytes);
    size_t shown = all ? rows.count : MIN(rows.count, HOLDERS_IN_BRIEF);
    double rest_bytes = 0, guessed_bytes = 0;

    for (size_t i = 0; i < rows.count; i++) {
        const struct holder_row *row = &rows.at[i];
        char *label = i < shown ? holder_label(profile, row) : NULL;

        if (label)
            fprintf(out, "%5.1f%% %9s  %s\n", percent_of(row->bytes, peak_bytes),
                    as_bytes(row->bytes).text, label);
        rest_bytes += label ? 0 : row->bytes;
        guessed_bytes += row->guessed_bytes;
        free(label);
    }
    if (shown < rows.count)
        fprintf(out, "%5.1f%% %9s  in %zu more, which --details lists\n",
                percent_of(rest_bytes, peak_bytes), as_bytes(rest_bytes).text, rows.count - shown);
    if (guessed_bytes > 0)
        fprintf(out, "The lines of %s are those of earlier allocations that seemed alike.\n",
                as_bytes(guessed_bytes).text);
    vec_free(&rows);
}

static void put_memory(FILE *out, const struct profile *profile, uint32_t process,
                       const struct process_memory *memory, const struct view_options *options)
{
    double peak_bytes = memory_peak_bytes(profile, process, memory);
    struct memory_level level = memory->peak.level;

    fprintf(out, "\nMemory of %s on GPU %u: %s at its peak", process_title(profile, process).text,
            memory->device, as_bytes(peak_bytes).text);
    if (memory->gpu_total_bytes)
        fprintf(out, ", of %s", as_bytes(memory->gpu_total_bytes).text);
    if (peak_bytes == level_bytes(level))
        fputs(", without CUDA's context and code", out);
    fputc('\n', out);
    if (level.reserved_bytes)
        fprintf(out, "PyTorch had reserved %s, and allocated %s of that\n",
                as_bytes(level.reserved_bytes).text, as_bytes(level.allocated_bytes).text);
    if (memory->retries)
        fprintf(out, "Times that PyTorch found the GPU full and had to free its cache: %s\n",
                as_count((double)memory->retries).text);
    put_holders(out, profile, memory, peak_bytes, options->details);
}

/* In brief, only the process and GPU with the highest peak. */
void put_memory_text(FILE *out, const struct report *report, const struct view_options *options)
{
    const struct profile *profile = report->estimate.profile;
    const struct process_memory *highest = NULL;
    uint32_t owner = 0;
    size_t count = 0;

    for (uint32_t id = 0; id < profile->processes.count; id++) {
        vec_each (memory, &profile->processes.at[id].memories) {
            if (!level_bytes(memory->peak.level))
                continue;
            if (options->details)
                put_memory(out, profile, id, memory, options);
            if (!count++ || level_bytes(memory->peak.level) > level_bytes(highest->peak.level)) {
                highest = memory;
                owner = id;
            }
        }
    }
    if (highest && !options->details)
        put_memory(out, profile, owner, highest, options);
    if (count > 1 && !options->details)
        fprintf(out, "and %zu more with lower peaks, which --process picks and --details lists\n",
                count - 1);
}
