/* The report as JSON; docs/commands.md lists the fields. */
#include <inttypes.h>

#include "collector/util/demangle.h"
#include "collector/util/escape.h"
#include "collector/views/advice.h"
#include "collector/views/kernel_details.h"

static void put_gpu_time(FILE *out, struct interval gpu_ns)
{
    fprintf(out, "\"gpu_ns\": %.0f, \"gpu_ns_low\": %.0f, \"gpu_ns_high\": %.0f", gpu_ns.value,
            interval_low(gpu_ns), interval_high(gpu_ns));
}

static void put_list(FILE *out, const char *name, const uint32_t *numbers, size_t count)
{
    fprintf(out, ", \"%s\": [", name);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s%u", i ? ", " : "", numbers[i]);
    fputc(']', out);
}

static const char *as_boolean(bool value)
{
    return value ? "true" : "false";
}

static void put_kernel(FILE *out, const struct estimate *estimate, const struct kernel_row *row)
{
    char *short_name = shorten(row->name);

    fputs("{\"name\": ", out);
    put_json(out, row->name);
    fputs(", \"short_name\": ", out);
    put_json(out, short_name);
    free(short_name);
    fprintf(out,
            ", \"launches\": %.0f, \"eager_launches\": %.0f, \"graph_launches\": %.0f, "
            "\"samples\": %" PRIu64 ", \"timed\": %s, ",
            row_launches(row), row->eager_launches, row->graph_launches, row->samples,
            as_boolean(row->samples));
    put_gpu_time(out, row->gpu_ns);
    fprintf(out,
            ", \"share\": %.6f, \"mean_ns\": %.0f, \"p50_ns\": %" PRIu64 ", \"p99_ns\": %" PRIu64,
            percent_of(row->gpu_ns.value, estimate->gpu_ns.value) / 100, row->mean_ns.value,
            row->p50_ns, row->p99_ns);
    put_list(out, "devices", row->devices.at, row->devices.count);
    put_list(out, "streams", row->streams.at, row->streams.count);
    if (row->variant) {
        put_list(out, "grid", row->variant->grid, 3);
        put_list(out, "block", row->variant->block, 3);
        fprintf(out, ", \"registers\": %u, \"shared_bytes\": %u", row->variant->registers,
                row->variant->shared_bytes);
    }
    put_kernel_details_json(out, estimate, row);
    fputc('}', out);
}

static void put_graph(FILE *out, const struct profile *profile, const struct graph_row *graph)
{
    fprintf(out, "{\"pid\": %u, \"graph_id\": %u, \"launches\": %.0f, \"samples\": %" PRIu64 ", ",
            profile->processes.at[graph->process].pid, graph->graph_id, graph->launches,
            graph->samples);
    put_gpu_time(out, graph->gpu_ns);
    fprintf(out, ", \"nodes\": %.10g, \"kernels\": [", graph->nodes);
    vec_each (part, &graph->kernels) {
        fputs(part == graph->kernels.at ? "\n    {\"name\": " : ",\n    {\"name\": ", out);
        put_json(out, part->name);
        fprintf(out, ", \"nodes\": %.10g, ", part->nodes);
        put_gpu_time(out, part->gpu_ns);
        fputc('}', out);
    }
    fputs("]}", out);
}

static void put_labels(FILE *out, const struct profile *profile,
                       const struct profiled_process *process)
{
    fputs(", \"labels\": {", out);
    for (uint32_t i = 0; i < process->label_count; i++) {
        fputs(i ? ", " : "", out);
        put_json(out, profile_text(profile, process->labels[i].name));
        fputs(": ", out);
        put_json(out, profile_text(profile, process->labels[i].value));
    }
    fputc('}', out);
}

static void put_processes(FILE *out, const struct profile *profile)
{
    const char *separator = "";

    fputs(" \"processes\": [", out);
    vec_each (process, &profile->processes) {
        if (!process->kept)
            continue;
        fprintf(out, "%s\n  {\"pid\": %u, \"name\": ", separator, process->pid);
        put_json(out, profile_text(profile, process->name));
        put_labels(out, profile, process);
        fprintf(out,
                ", \"cupti_version\": %u, \"continuous_tracing\": %s,  "
                "\"off\": ",
                process->cupti_version, as_boolean(process->flags & GPUTAP_CONTINUOUS));
        if (process->off_reason)
            put_json(out, profile_text(profile, process->off_reason));
        else
            fputs("null", out);
        fputc('}', out);
        separator = ",";
    }
    fputs("],\n", out);
}

static void put_amounts(FILE *out, const char *name, const struct table *amounts)
{
    fprintf(out, " \"%s\": {", name);
    table_each (id, amounts) {
        fputs(id ? ", " : "", out);
        put_json(out, table_key(amounts, id));
        fprintf(out, ": %" PRIu64, *(const uint64_t *)table_value(amounts, id));
    }
    fputs("},\n", out);
}

int view_json(FILE *out, const struct report *report, const struct view_options *options)
{
    const struct estimate *estimate = &report->estimate;
    const struct profile *profile = estimate->profile;

    fputs("{\"recording\": ", out);
    put_json(out, options->title);
    fprintf(out,
            ",\n \"simulated\": %s, \"weighted\": %s, \"complete\": %s,\n"
            " \"started_unix_ns\": %" PRIu64 ", \"duration_ns\": %" PRIu64 ",\n"
            " \"launches\": %.0f, \"samples\": %" PRIu64 ", ",
            as_boolean(profile_has_flag(profile, GPUTAP_SIMULATED)),
            as_boolean(!profile_has_flag(profile, PROCESS_UNWEIGHTED)), as_boolean(profile->ended),
            profile->started_unix_ns, profile->duration_ns, estimate->launches, estimate->samples);
    put_gpu_time(out, estimate->gpu_ns);
    fputs(",\n", out);
    if (profile->pc_factor)
        fprintf(out, " \"pc_sampling_factor\": %u,\n", profile->pc_factor);
    put_processes(out, profile);

    fputs(" \"kernels\": [", out);
    vec_each (row, &estimate->kernels) {
        fputs(row == estimate->kernels.at ? "\n  " : ",\n  ", out);
        put_kernel(out, estimate, row);
    }
    fputs("],\n \"graphs\": [", out);
    vec_each (graph, &estimate->graphs) {
        fputs(graph == estimate->graphs.at ? "\n  " : ",\n  ", out);
        put_graph(out, profile, graph);
    }
    fputs("],\n", out);
    put_amounts(out, "lost", &profile->losses);
    put_amounts(out, "counters", &profile->counters);
    fputs(" \"notes\": [", out);
    vec_each (note, &report->notes) {
        fputs(note == report->notes.at ? "\n  " : ",\n  ", out);
        put_json(out, *note);
    }
    fputs("],\n", out);
    put_advice_json(out, report);
    fputs("}\n", out);
    return 0;
}
