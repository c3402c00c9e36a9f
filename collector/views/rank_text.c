#include "collector/views/rank_text.h"

#include <math.h>

#include "collector/profile/process.h"
#include "collector/util/escape.h"
#include "collector/util/statistics.h"
#include "collector/views/text_parts.h"

#define SKEW_WORTH_SAYING_NS 100000

enum {
    RANKS_IN_BRIEF = 8,
    JOBS_IN_BRIEF = 3,
};

static struct label time_or_dash(double ns)
{
    return ns >= 1 ? as_time(ns) : (struct label){"-"};
}

static void put_rank(FILE *out, const struct profile *profile, const struct job_verdict *job,
                     size_t place)
{
    const struct rank *rank = &job->ranks->at[place];
    uint32_t host = process_label(profile, rank->use->process, "host");

    fprintf(out, "%-11s %9s", process_title(profile, rank->use->process).text,
            as_time(rank_whole_ns(rank)).text);
    for (int part = 0; part < RANK_PARTS; part++)
        fprintf(out, " %*s", part == RANK_COMMUNICATION ? 13 : 9,
                time_or_dash(rank->parts[part] * rank_whole_ns(rank)).text);
    fputs(host ? "  " : "", out);
    put_text(out, profile_text(profile, host));
    fputs(is_late(&job->lateness, place) ? "  <- late\n" : "\n", out);
}

/* Of many ranks, it shows those that are late or wait least, a typical one and the one that waits
 * most. */
static void put_rows(FILE *out, const struct profile *profile, const struct job_verdict *job,
                     bool all)
{
    const struct ranks *ranks = job->ranks;
    double *waits = allocate(ranks->count, sizeof *waits);
    bool *is_taken = allocate(ranks->count, sizeof *is_taken);
    size_t shown = 0;

    for (size_t i = 0; i < ranks->count; i++)
        waits[i] = ranks->at[i].parts[RANK_WAITING];

    double *sorted = sorted_copy(waits, ranks->count);
    for (size_t i = 0; i < ranks->count; i++) {
        size_t order = count_below(sorted, ranks->count, waits[i]);

        while (is_taken[order]) /* by a rank that waits as long */
            order++;
        is_taken[order] = true;
        if (all || ranks->count <= RANKS_IN_BRIEF || order < RANKS_IN_BRIEF - 3 ||
            order == ranks->count / 2 + 1 || order + 1 == ranks->count ||
            (job->lateness.late.count && job->lateness.late.at[0] == i)) {
            put_rank(out, profile, job, i);
            shown++;
        }
    }
    if (shown < ranks->count)
        fprintf(out, "and %s more ranks, which --details lists\n",
                as_count((double)(ranks->count - shown)).text);
    free(sorted);
    free(is_taken);
    free(waits);
}

void put_ranks_text(FILE *out, const struct report *report, const struct view_options *options,
                    bool follows_findings)
{
    size_t shown = options->details ? report->jobs.count : MIN(report->jobs.count, JOBS_IN_BRIEF);
    size_t columns = paragraph_columns(options->columns);

    for (size_t i = 0; i < shown; i++) {
        const struct job_verdict *job = &report->jobs.at[i];

        fprintf(out, "\n%-11s %9s %9s %13s %9s %9s\n", "Rank",
                job->ranks->step_ns ? "Step" : "Time", "Compute", "Communication", "Waiting",
                "Idle");
        put_rows(out, report->estimate.profile, job, options->details);
        if (!follows_findings || job->lateness.verdict != VERDICT_STRAGGLER)
            put_wrapped(out, job->text, 0, columns);
        if (job->ranks->job->most_skew_ns >= SKEW_WORTH_SAYING_NS)
            fprintf(out,
                    "Collectives have lined up the files' clocks, which were out by up to %s.\n",
                    as_time((double)job->ranks->job->most_skew_ns).text);
    }
    if (shown < report->jobs.count)
        fprintf(out, "and %zu more jobs, which --details lists\n", report->jobs.count - shown);
}

static struct label as_bandwidth(double bytes_per_second, const struct collective_row *row)
{
    struct label label = {"-"};

    if (!isnan(bytes_per_second))
        snprintf(label.text, sizeof label.text, "%s%.20s/s", isnan(row->transfer_ns) ? ">" : "",
                 as_bytes(bytes_per_second).text);
    return label;
}

static void put_collective(FILE *out, const struct profile *profile,
                           const struct collective_row *row)
{
    const struct collective *collective = &row->collective;

    fprintf(out, "%9s %9s %9s %9s %9s %11s %11s  ", as_count(row->calls / row->ranks).text,
            collective->bytes ? as_bytes((double)collective->bytes).text : "-",
            as_time(row->ns).text, time_or_dash(row->transfer_ns).text,
            time_or_dash(row->ns - row->transfer_ns).text,
            as_bandwidth(algorithm_bandwidth(row), row).text,
            as_bandwidth(bus_bandwidth(profile, row), row).text);
    put_text(out, profile_text(profile, collective->kind));
    if (collective->members)
        fprintf(out, " of %u", collective->members);
    fputs(collective->communicator ? ", in " : "", out);
    put_text(out, profile_text(profile, collective->communicator));
    fputc('\n', out);
}

void put_collectives_text(FILE *out, const struct report *report,
                          const struct view_options *options)
{
    const struct collectives *rows = &report->collectives;
    size_t shown = rows_to_show(rows->count, options);
    bool lacks_transfer = false, has_size = false;

    if (!shown)
        return;
    fprintf(out, "\n%9s %9s %9s %9s %9s %11s %11s  %s\n", "Calls", "Size", "Mean", "Transfer",
            "Waiting", "Bandwidth", "On the bus", "Collective, and its communicator");
    for (size_t i = 0; i < shown; i++) {
        put_collective(out, report->estimate.profile, &rows->at[i]);
        lacks_transfer |= isnan(rows->at[i].transfer_ns);
        has_size |= rows->at[i].collective.bytes > 0;
    }
    put_rest(out, rows->count, options);
    if (lacks_transfer)
        fputs("Telling waiting from transfer takes several ranks, and their timelines or the "
              "sizes.\n",
              out);
    if (!has_size && !profile_has_flag(report->estimate.profile, PROCESS_IMPORTED))
        fputs("Sizes come from NCCL's NVTX payloads, for which a running process needs "
              "NVTX_INJECTION64_PATH.\n",
              out);
}
