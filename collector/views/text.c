/* The report as tables for a terminal. */
#include "collector/profile/locations.h"
#include "collector/profile/process.h"
#include "collector/profile/timing.h"
#include "collector/util/escape.h"
#include "collector/views/advice_text.h"
#include "collector/views/hardware_text.h"
#include "collector/views/kernel_text.h"
#include "collector/views/memory_text.h"
#include "collector/views/pause_text.h"
#include "collector/views/rank_text.h"
#include "collector/views/step_text.h"
#include "collector/views/text_parts.h"

enum {
    PROCESSES_NAMED = 4,
    KERNELS_PER_GRAPH = 5,
    GRAPHS_IN_BRIEF = 10,
};

static struct label as_place(const struct ids *places)
{
    struct label label = {"-"};

    if (places->count == 1)
        snprintf(label.text, sizeof label.text, "%u", places->at[0]);
    else if (places->count)
        snprintf(label.text, sizeof label.text, "%u+%zu", places->at[0], places->count - 1);
    return label;
}

static const char *mode_of(const struct kernel_row *row)
{
    if (row->graph_launches > 0)
        return row->eager_launches > 0 ? "both" : "graph";
    return "eager";
}

static void put_heading(FILE *out, const struct report *report, const char *title)
{
    const struct estimate *estimate = &report->estimate;
    const struct profile *profile = estimate->profile;
    size_t kept = 0;

    put_text(out, title);
    fprintf(out, ": %s", as_time((double)profile->duration_ns).text);
    vec_each (process, &profile->processes) {
        if (!process->kept || kept++ >= PROCESSES_NAMED)
            continue;
        fputs(kept == 1 ? " of " : ", ", out);
        put_text(out, profile_text(profile, process->name));
        fprintf(out, " (%s)",
                process_title(profile, (uint32_t)(process - profile->processes.at)).text);
    }
    if (kept > PROCESSES_NAMED)
        fprintf(out, " and %zu more", kept - PROCESSES_NAMED);
    fprintf(out, "\nGPU time %s in %s kernels, of which %s were timed\n", as_total(estimate).text,
            as_count(estimate->launches).text, as_count((double)estimate->samples).text);

    char *timed_by = timing_describe(estimate);
    if (timed_by)
        fprintf(out, "%s\n", timed_by);
    free(timed_by);
    put_notes(out, report);
}

static void put_details(FILE *out, const struct kernel_row *row)
{
    const struct variant_fields *variant = row->variant;

    fprintf(out, "%18sp50 %s, p99 %s; grid %ux%ux%u, block %ux%ux%u, %u registers, %s B shared\n",
            "", as_time((double)row->p50_ns).text, as_time((double)row->p99_ns).text,
            variant->grid[0], variant->grid[1], variant->grid[2], variant->block[0],
            variant->block[1], variant->block[2], variant->registers,
            as_count(variant->shared_bytes).text);
}

static void put_kernel(FILE *out, const struct estimate *estimate, const struct kernel_row *row,
                       const struct view_options *options)
{
    int used;

    if (row->is_timed)
        used = fprintf(out, "%5.1f%% %9s %6s %11s %8s",
                       percent_of(row->gpu_ns.value, estimate->whole_ns),
                       as_time(row->gpu_ns.value).text, as_margin(row->gpu_ns).text,
                       as_count(row_launches(row)).text, as_time(row->mean_ns.value).text);
    else
        used = fprintf(out, "%23s %11s %8s", "never timed", as_count(row_launches(row)).text, "-");
    used += fprintf(out, " %-5s %3s %6s  ", mode_of(row), as_place(&row->devices).text,
                    as_place(&row->streams).text);
    used += put_group(out, estimate->profile, row->group);
    put_kernel_name(out, row->name, options->full_names, room_after(used, options));
    if (options->details && row->variant)
        put_details(out, row);
}

static void put_kernels(FILE *out, const struct estimate *estimate,
                        const struct view_options *options)
{
    size_t shown =
        options->rows ? MIN(options->rows, estimate->kernels.count) : estimate->kernels.count;
    double rest_ns = 0;

    fprintf(out, "\n%6s %9s %7s %11s %8s %-5s %3s %6s  %s\n", "Share", "GPU time", "± 95%",
            "Launches", "Mean", "Mode", "GPU", "Stream", "Kernel");
    for (size_t i = 0; i < estimate->kernels.count; i++) {
        if (i < shown)
            put_kernel(out, estimate, &estimate->kernels.at[i], options);
        else
            rest_ns += estimate->kernels.at[i].gpu_ns.value;
    }
    if (shown < estimate->kernels.count)
        fprintf(out, "%5.1f%% %9s in %zu more kernels\n", percent_of(rest_ns, estimate->whole_ns),
                as_time(rest_ns).text, estimate->kernels.count - shown);
}

static void put_graph(FILE *out, const struct estimate *estimate, const struct graph_row *graph,
                      const struct view_options *options)
{
    size_t parts =
        options->details ? graph->kernels.count : MIN(graph->kernels.count, KERNELS_PER_GRAPH);
    char label[32];

    if (graph->samples)
        fprintf(out, "%5.1f%% %9s %6s %11s %8s %7.0f",
                percent_of(graph->gpu_ns.value, estimate->whole_ns),
                as_time(graph->gpu_ns.value).text, as_margin(graph->gpu_ns).text,
                as_count(graph->launches).text, as_time(graph->gpu_ns.value / graph->launches).text,
                graph->nodes);
    else
        fprintf(out, "%23s %11s %8s %7s", "never timed", as_count(graph->launches).text, "-", "-");
    fprintf(out, "  %s of %s\n", graph_label(graph->graph_id, label),
            process_title(estimate->profile, graph->process).text);

    for (const struct graph_part *part = graph->kernels.at; parts--; part++) {
        int used = fprintf(out, "%16s %6s %11s %8s %7.0f    ", as_time(part->gpu_ns.value).text,
                           as_margin(part->gpu_ns).text, "",
                           as_time(part->gpu_ns.value / graph->launches).text, part->nodes);
        put_kernel_name(out, part->name, options->full_names, room_after(used, options));
    }
}

static void put_graphs(FILE *out, const struct estimate *estimate,
                       const struct view_options *options)
{
    size_t shown =
        options->details ? estimate->graphs.count : MIN(estimate->graphs.count, GRAPHS_IN_BRIEF);

    fprintf(out, "\n%6s %9s %7s %11s %8s %7s  %s\n", "Share", "GPU time", "± 95%", "Launches",
            "Each", "Kernels",
            options->details ? "Graph, and its kernels" : "Graph, and its top kernels");
    for (size_t i = 0; i < shown; i++)
        put_graph(out, estimate, &estimate->graphs.at[i], options);
    if (shown < estimate->graphs.count)
        fprintf(out, "and %zu more graphs\n", estimate->graphs.count - shown);
    if (!profile_has_flag(estimate->profile, PROCESS_IMPORTED))
        fputs(
            "The launches of a graph's kernels are estimated from those of its launches that were "
            "traced.\n",
            out);
    fputs("Not seen: kernels inside conditional nodes, and graphs launched from the device.\n",
          out);
}

int view_text(FILE *out, const struct report *report, const struct view_options *options)
{
    const struct estimate *estimate = &report->estimate;

    put_heading(out, report, options->title);
    put_summary_text(out, report);
    put_pauses_text(out, report, options);
    put_ranks_text(out, report, options, false);
    put_gpus_text(out, report, options);
    if (estimate->kernels.count)
        put_kernels(out, estimate, options);
    put_bounds_text(out, report, options);
    if (estimate->graphs.count && (!options->rows || options->details))
        put_graphs(out, estimate, options);
    if (!options->rows || options->details) {
        put_collectives_text(out, report, options);
        put_breakdown_text(out, report, options);
    }
    if (report->breakdown.uncaptured_ns > 0 && (!options->rows || options->details))
        fputs("\nThe agent did not see some graphs being captured, so their kernels have only the "
              "line of "
              "the replay.\nFor their own lines and modules, record the program from its start, or "
              "start "
              "it with GPUTAP_CAPTURES=always.\n",
              out);
    put_memory_text(out, report, options);
    put_kernel_details_text(out, estimate, options);
    put_concurrency_text(out, report, options);
    put_findings_in_brief(out, report, options->title);
    fputc('\n', out);
    put_losses(out, estimate->profile);
    return 0;
}
