#include "collector/advice/straggler.h"

#include "collector/advice/excess.h"
#include "collector/profile/process.h"
#include "collector/profile/source.h"
#include "collector/util/escape.h"

#define OWN_FINDINGS 1.5 /* the late rank's other findings see the same time, and a little more */
#define NEAR_ONE 0.02

enum {
    MOST_RANKS_NAMED = 7,
    ENOUGH_STEPS = 10,
};

static const char *const cures[EXCESS_CAUSES] = {
    [EXCESS_HOST] =
        "Spare this rank that work on the host, spread it over all ranks, or move it to "
        "another thread. If the others run the same code faster, look at its host: other "
        "load, CPU affinity, storage.",
    [EXCESS_KERNEL] =
        "Balance this kernel's work among the ranks: their batches, sequence lengths, "
        "experts or shards differ.",
    [EXCESS_GPU] =
        "Check this GPU's clocks, temperature, power limit and errors (nvidia-smi -q), and "
        "whether another process shares it. If the rank is still slow on another GPU, its "
        "batches are larger.",
    [EXCESS_WORK] =
        "Balance the work: this rank has more layers, batches or duties than the others.",
    [EXCESS_COPIES] =
        "Compare this rank's copies with another's, and check its PCIe link and NUMA node.",
};

/* A share of the time, in the job's own terms. */
static struct label as_share(const struct ranks *ranks, double share)
{
    struct label label;

    if (ranks->step_ns)
        snprintf(label.text, sizeof label.text, "%.20s a step",
                 as_time(share * ranks->step_ns).text);
    else
        snprintf(label.text, sizeof label.text, "%.1f%% of the time", 100 * share);
    return label;
}

static struct label title_at(const struct profile *profile, const struct ranks *ranks,
                             uint32_t place)
{
    return process_title(profile, ranks->at[place].use->process);
}

static void put_lateness(FILE *out, const struct profile *profile,
                         const struct job_verdict *verdict)
{
    const struct lateness *lateness = &verdict->lateness;
    const struct ranks *ranks = verdict->ranks;
    uint32_t host = process_label(profile, ranks->at[lateness->late.at[0]].use->process, "host");

    fprintf(out, "The others wait for %s%s", title_at(profile, ranks, lateness->late.at[0]).text,
            host ? " on " : "");
    put_text(out, profile_text(profile, host));
    fprintf(out, ", which comes to collectives %s later than a typical rank",
            as_share(ranks, lateness->by).text);
    if (lateness->steps)
        fprintf(out, ", and was the last in %zu of %zu %s", lateness->last_in, lateness->steps,
                !ranks->step_ns       ? "periods"
                : lateness->steps > 1 ? "steps"
                                      : "step");
    fputc('.', out);
    for (size_t i = 1; i < MIN(lateness->late.count, MOST_RANKS_NAMED + 1); i++)
        fprintf(out, "%s%s",
                i > 1 ? ", " : " Also late: ", title_at(profile, ranks, lateness->late.at[i]).text);
    if (lateness->late.count > MOST_RANKS_NAMED + 1)
        fprintf(out, " and %zu more", lateness->late.count - MOST_RANKS_NAMED - 1);
    fputs(lateness->late.count > 1 ? "." : "", out);
    if (lateness->is_brief)
        fputs(" So few steps cannot show that it is always this rank.", out);
}

static void put_verdict(FILE *out, const struct profile *profile, const struct job_verdict *verdict)
{
    const struct lateness *lateness = &verdict->lateness;
    const struct ranks *ranks = verdict->ranks;

    if (lateness->verdict == VERDICT_STRAGGLER)
        put_lateness(out, profile, verdict);
    else if (lateness->verdict == VERDICT_UNSURE)
        fprintf(out, "It looks as if %s is late by %s, but that may be chance. Record for longer.",
                title_at(profile, ranks, lateness->late.at[0]).text,
                as_share(ranks, lateness->by).text);
    else if (lateness->verdict == VERDICT_WANDERING)
        fprintf(out,
                "No one rank holds up the rest. They wait for each other for %s, but lateness "
                "wanders, or many share it: look for batches of uneven size, or pauses such as "
                "garbage collection.",
                as_share(ranks, lateness->waiting).text);
    else if (lateness->verdict == VERDICT_BALANCED)
        fprintf(out, "No rank holds up the rest.%s",
                ranks->is_waiting_known || lateness->steps
                    ? ""
                    : " Waiting that all ranks share counts as communication here; a timeline "
                      "tells them apart.");
    else
        fputs("No collective was seen, so no rank is known to wait for another.", out);
    if (lateness->verdict == VERDICT_WANDERING && lateness->steps && lateness->steps < ENOUGH_STEPS)
        fputs(" So few steps could hide a rank that is a little late in all of them.", out);
    if (ranks->expected > ranks->count)
        fprintf(out, " Only %zu of the job's %zu ranks are compared.", ranks->count,
                ranks->expected);
}

static void put_host_excess(FILE *out, const struct profile *profile, const struct ranks *ranks,
                            const struct excess *excess)
{
    char *line = source_label(profile, source_or_range(profile, excess->culprit.stack));

    fprintf(out, " Its GPU is idle for %s more than theirs",
            as_share(ranks, MAX(excess->share, 0)).text);
    if (excess->culprit_share > 0 && *line) {
        fprintf(out, ", %.0f%% of that with the host %s ",
                percent_of(excess->culprit_share, excess->share),
                excess->is_before_call ? "in code just before" : "in");
        put_text(out, line);
    } else {
        fputs(", at no line that is known", out);
    }
    fputc('.', out);
    free(line);
}

static void put_excess(FILE *out, const struct profile *profile, const struct ranks *ranks,
                       const struct excess *excess)
{
    struct label label =
        as_share(ranks, excess->cause == EXCESS_KERNEL ? excess->culprit_share : excess->share);
    const char *more = label.text;

    if (excess->cause == EXCESS_HOST)
        put_host_excess(out, profile, ranks, excess);
    else if (excess->cause == EXCESS_KERNEL && !excess->ratio)
        fprintf(out, " One kernel, which they do not run, takes %s.", more);
    else if (excess->cause == EXCESS_KERNEL)
        fprintf(out, " One kernel takes %s more than on the others: %.2f times as long.", more,
                excess->ratio);
    else if (excess->cause == EXCESS_COPIES)
        fprintf(out, " Its GPU is busy for %s more than theirs, but not with kernels.", more);
    else
        fprintf(out, " Its %s: kernels take %.1f%% longer than on the others, %s.",
                excess->cause == EXCESS_GPU ? "GPU is slower at everything" : "GPU has more to do",
                100 * (excess->ratio - 1), more);
    if (excess->cause != EXCESS_GPU && excess->launches_ratio > 1 + NEAR_ONE)
        fprintf(out, " It makes %.2f times as many launches of %s.", excess->launches_ratio,
                excess->cause == EXCESS_KERNEL ? "it" : "them");
}

static struct finding finding_of(const struct estimate *estimate, const struct concurrencies *gpus,
                                 const struct job_verdict *verdict)
{
    const struct lateness *lateness = &verdict->lateness;
    const struct ranks *ranks = verdict->ranks;
    const struct rank *rank = &ranks->at[lateness->late.at[0]];
    struct excess excess = excess_find(estimate, gpus, ranks, lateness);
    double observed_ns = rank->use->observed_ns, share = MIN(lateness->gain, 0.999);
    double whole_ns = ranks->step_ns ?: observed_ns;
    struct finding finding = {
        .id = "straggler",
        .title = "One rank holds up the rest",
        .cure = cures[excess.cause],
        .cause = excess_names[excess.cause],
        .process = rank->use->process,
        .device = rank->use->device,
        .figures = {{"late_ns", lateness->by * whole_ns},
                    {"lost_ns", share * whole_ns},
                    {"excess_ns", excess.share * whole_ns},
                    {"ranks", (double)ranks->count},
                    {"late_ranks", (double)lateness->late.count}},
        .culprit = excess.culprit,
        .gain_ns = share * observed_ns,
        .precedence_ns = OWN_FINDINGS * lateness->by * observed_ns,
        .share = share,
        .speedup = 1 / (1 - share),
        .is_upper_limit = !lateness->steps,
    };
    size_t size;
    FILE *out = open_text(&finding.evidence, &size);

    fputs(verdict->text, out);
    put_excess(out, estimate->profile, ranks, &excess);
    if (excess.share < lateness->by / 2)
        fputs(" That explains only a part of its lateness; it may have begun its step late.", out);
    close_text(out);
    return finding;
}

void stragglers_find(struct job_verdicts *verdicts, struct findings *findings,
                     const struct estimate *estimate, const struct concurrencies *gpus,
                     const struct job_ranks *jobs)
{
    vec_each (ranks, jobs) {
        struct job_verdict verdict = {.ranks = ranks};
        size_t size;
        FILE *out = open_text(&verdict.text, &size);

        lateness_judge(&verdict.lateness, ranks);
        put_verdict(out, estimate->profile, &verdict);
        close_text(out);
        if (verdict.lateness.verdict == VERDICT_STRAGGLER)
            vec_push(findings, finding_of(estimate, gpus, &verdict));
        vec_push(verdicts, verdict);
    }
}

void job_verdicts_free(struct job_verdicts *verdicts)
{
    vec_each (verdict, verdicts) {
        vec_free(&verdict->lateness.late);
        free(verdict->text);
    }
    vec_free(verdicts);
}
