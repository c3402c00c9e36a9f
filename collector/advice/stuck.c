#include "collector/advice/stuck.h"

#include <math.h>

#include "collector/advice/candidates.h"
#include "collector/profile/process.h"
#include "collector/profile/source.h"

#define LAST_MOMENT_NS                                                                             \
    1500000000 /* before the end of a hang that goes on, when ranks are compared */

enum {
    MOST_RANKS_NAMED = 4
};

struct search {
    struct findings *findings;
    struct shown_pauses *shown;
    const struct estimate *estimate;
    const struct profile *profile;
};

/* A rank, at the moment at which others wait in a collective. */
struct rank_state {
    uint32_t process;
    const struct pause *pause;               /* or NULL */
    const struct candidate_site *collective; /* that it is in, or NULL */
};

struct rank_states {
    VEC_FIELDS(struct rank_state);
};

/* One that has not ended, or else the longest; NULL if the GPU was never stuck. */
static const struct pause *worst_hang(const struct pause *worst, const struct pauses *pauses)
{
    vec_each (pause, pauses)
        if (is_stuck(pause) && (!worst || (has_ended(pause) == has_ended(worst)
                                               ? span_length(pause->span) > span_length(worst->span)
                                               : has_ended(worst))))
            worst = pause;
    return worst;
}

static const struct candidate_site *likeliest(const struct estimate *estimate,
                                              const struct pause *pause)
{
    struct ids order = candidates_in_order(estimate, pause);
    const struct candidate_site *candidate =
        order.count ? &pause->candidates.at[order.at[0]] : NULL;

    vec_free(&order);
    return candidate;
}

static const struct candidate_site *collective_in(const struct estimate *estimate,
                                                  const struct pause *pause)
{
    const struct candidate_site *candidate = pause ? likeliest(estimate, pause) : NULL;

    return candidate && is_collective(estimate, pause, candidate) ? candidate : NULL;
}

static uint32_t host_stack(const struct profile *profile, const struct pause *pause)
{
    const struct paused_thread *thread = pause ? first_thread(profile, pause) : NULL;

    return thread ? thread->stack : 0;
}

static struct finding finding_for(const struct search *search, const struct pause *hang)
{
    const struct candidate_site *candidate = likeliest(search->estimate, hang);
    double ns = span_length(hang->span);
    double share = MIN(ns / MAX((double)search->profile->duration_ns, 1), 0.999);

    return (struct finding){
        .id = "stuck",
        .title = has_ended(hang) ? "The GPU was stuck for a time" : "The GPU is stuck",
        .process = hang->process,
        .device = hang->device,
        .figures = {{"age_ns", ns}, {"has_ended", has_ended(hang)}, {"launches", hang->launches}},
        .kernel = candidate ? candidate->name : 0,
        .culprit = {.variant = NO_ID,
                    .stack = candidate && candidate->stack ? candidate->stack
                                                           : host_stack(search->profile, hang)},
        .gain_ns = ns,
        .share = share,
        .speedup = has_ended(hang) ? 1 / (1 - share) : 1,
        .is_upper_limit = true,
        .outcome = has_ended(hang) ? NULL : "the job goes on",
        .precedence_ns = has_ended(hang) ? 0 : INFINITY,
    };
}

static char *describe_length(const struct pause *hang)
{
    return format_text("for %s%s%s", hang->flags & GPUTAP_PAUSE_IS_OLDER ? "at least " : "",
                       as_time(span_length(hang->span)).text,
                       has_ended(hang) ? ", and then it went on" : "");
}

static void add_alone(const struct search *search, const struct pause *hang, const char *remark)
{
    struct finding finding = finding_for(search, hang);
    char *length = describe_length(hang), *candidates = describe_candidates(search->estimate, hang);
    char *host = describe_host(search->profile, hang);
    bool is_waiting = collective_in(search->estimate, hang);

    finding.cause = is_waiting ? "collective" : "kernel";
    finding.cure =
        is_waiting
            ? "A collective ends only once every rank has joined it. Give gputap the "
              "recordings of all ranks, to see which has not. If all have, check the network "
              "and the GPUs (NCCL_DEBUG=WARN, dmesg)."
            : "Look in that kernel for a loop or a barrier that waits for something which "
              "never comes. If it is meant to run this long, raise GPUTAP_STUCK_AFTER.";
    finding.evidence = format_text("The GPU had work, and none was seen to end, %s. %s %s%s",
                                   length, candidates, host, remark);
    vec_push(search->findings, finding);
    vec_push(search->shown, hang);
    free(length);
    free(candidates);
    free(host);
}

/* A pause that has not ended lasts beyond its last record. */
static const struct pause *pause_at(const struct profile *profile, uint32_t process, int64_t job_ns)
{
    vec_each (pause, &profile->processes.at[process].pauses) {
        struct span span = on_jobs_clock(profile, process, pause->span);

        if ((span.start <= job_ns || pause->flags & GPUTAP_PAUSE_IS_OLDER) &&
            (job_ns <= span.end || !has_ended(pause)))
            return pause;
    }
    return NULL;
}

static struct rank_states states_during(const struct search *search, const struct job *job,
                                        const struct pause *hang)
{
    struct span span = on_jobs_clock(search->profile, hang->process, hang->span);
    int64_t middle_ns = (span.start + span.end) / 2;
    int64_t job_ns = has_ended(hang) ? middle_ns : MAX(middle_ns, span.end - LAST_MOMENT_NS);
    struct rank_states states = {0};

    vec_each (process, &job->processes) {
        const struct pause *pause = pause_at(search->profile, *process, job_ns);

        vec_push(&states,
                 (struct rank_state){*process, pause, collective_in(search->estimate, pause)});
    }
    return states;
}

static bool is_same_collective(const struct profile *profile, const struct candidate_site *a,
                               const struct candidate_site *b)
{
    struct symbol here = source_of(profile, a->stack), there = source_of(profile, b->stack);

    return a->collective == b->collective &&
           (!here.line || !there.line || (here.file == there.file && here.line == there.line));
}

/* A rank in the collective that most ranks are in. */
static const struct rank_state *usual_waiter(const struct profile *profile,
                                             const struct rank_states *states)
{
    const struct rank_state *leader = NULL;
    size_t lead = 0;

    vec_each (state, states) {
        if (!state->collective)
            continue;
        leader = lead ? leader : state;
        lead += is_same_collective(profile, leader->collective, state->collective) ? 1 : SIZE_MAX;
    }
    return leader;
}

/* How clearly a rank is the one that the others wait for. */
enum absence {
    PRESENT,
    IN_OTHER_COLLECTIVE, /* perhaps only because it waits for the same rank there */
    NOT_HEARD,
    PAUSED_ELSEWHERE,
};

static enum absence absence_of(const struct profile *profile, const struct rank_state *state,
                               const struct rank_state *waiter)
{
    if (state->collective)
        return is_same_collective(profile, state->collective, waiter->collective)
                   ? PRESENT
                   : IN_OTHER_COLLECTIVE;
    /* Work that is older than the recording may well be that collective. */
    if (state->pause && state->pause->flags & GPUTAP_PAUSE_IS_BUSY &&
        !state->pause->candidates.count)
        return PRESENT;
    return state->pause ? PAUSED_ELSEWHERE : NOT_HEARD;
}

static char *describe_absence(const struct search *search, const struct rank_state *absent)
{
    const struct profiled_process *process = &search->profile->processes.at[absent->process];
    bool is_busy = absent->pause && absent->pause->flags & GPUTAP_PAUSE_IS_BUSY;

    if (!absent->pause)
        return format_text("%s", process->flags & (GPUTAP_EXITING | PROCESS_ENDED_ABRUPTLY)
                                     ? "Its process has ended, or was at other work until then."
                                     : "It was still at other work, or its agent did not answer.");

    char *gpu = is_busy ? describe_candidates(search->estimate, absent->pause) : NULL;
    char *host = describe_host(search->profile, absent->pause);
    char *text = format_text("Its GPU is %s. %s%s%s", is_busy ? "busy" : "idle", gpu ?: "",
                             gpu ? " " : "", host);
    free(gpu);
    free(host);
    return text;
}

/* " Nor have rank 2, rank 5 and 3 more.", or "". */
static char *name_others(const struct profile *profile, const struct rank_states *absent)
{
    char *text = format_text("%s", "");

    for (size_t i = 1; i < MIN(absent->count, MOST_RANKS_NAMED + 1); i++) {
        char *before = text;

        text = i == MOST_RANKS_NAMED
                   ? format_text("%s and %zu more", before, absent->count - i)
                   : format_text("%s%s%s", before, i == 1 ? " Also missing: " : ", ",
                                 process_title(profile, absent->at[i].process).text);
        free(before);
    }

    char *whole = format_text("%s%s", text, *text ? "." : "");
    free(text);
    return whole;
}

static void add_for_job(const struct search *search, const struct rank_state *waiter,
                        size_t waiters, const struct rank_states *absent, const struct pause *hang)
{
    const struct profile *profile = search->profile;
    const struct rank_state *first = absent->at;
    const struct candidate_site *own =
        first->pause ? likeliest(search->estimate, first->pause) : NULL;
    struct finding finding = finding_for(search, hang);
    char *length = describe_length(hang), *name = candidate_name(profile, waiter->collective);
    char *absence = describe_absence(search, first), *others = name_others(profile, absent);

    finding.title = has_ended(hang) ? "Ranks waited long for one that had not joined a collective"
                                    : "Ranks wait for one that has not joined a collective";
    finding.cause = first->collective ? "other-collective" : "absent-rank";
    finding.cure = "Every rank must make the same collectives in the same order. Find why this one "
                   "took another branch, is held up at that line, or ended.";
    finding.process = first->process;
    finding.device = first->pause ? first->pause->device : 0;
    finding.kernel = waiter->collective->name;
    finding.culprit.stack = own && own->stack ? own->stack : host_stack(profile, first->pause);
    finding.figures[2] = (struct figure){"waiting_ranks", (double)waiters};
    finding.figures[3] = (struct figure){"absent_ranks", (double)absent->count};
    finding.evidence = format_text("%zu rank%s waited in %s %s. The one missing is %s. %s%s",
                                   waiters, waiters == 1 ? "" : "s", name, length,
                                   process_title(profile, first->process).text, absence, others);
    vec_push(search->findings, finding);
    if (first->pause)
        vec_push(search->shown, first->pause);
    vec_push(search->shown, waiter->pause);
    free(length);
    free(name);
    free(absence);
    free(others);
}

/* Returns whether it has spoken for all of the job's ranks. */
static bool judge_job(const struct search *search, const struct job *job)
{
    const struct profile *profile = search->profile;
    const struct pause *hang = NULL;

    vec_each (process, &job->processes) {
        const struct pause *worst = worst_hang(hang, &profile->processes.at[*process].pauses);

        hang = collective_in(search->estimate, worst) ? worst : hang;
    }
    if (!hang || job->processes.count < 2)
        return false;

    struct rank_states states = states_during(search, job, hang), absent = {0};
    const struct rank_state *waiter = usual_waiter(profile, &states);
    enum absence clearest = PRESENT;
    size_t waiters = 0;

    for (size_t i = 0; waiter && i < states.count; i++) {
        enum absence absence = absence_of(profile, &states.at[i], waiter);

        waiters += absence == PRESENT;
        absent.count = absence > clearest ? 0 : absent.count;
        clearest = MAX(clearest, absence);
        if (absence == clearest && absence != PRESENT)
            vec_push(&absent, states.at[i]);
    }
    if (absent.count)
        add_for_job(search, waiter, waiters, &absent, hang);
    else
        add_alone(search, hang, " Every rank that was recorded is in that collective.");
    vec_free(&states);
    vec_free(&absent);
    return true;
}

/*
 * Work that is older than the recording may be healthy, so it is shown long before it is a finding.
 */
static void judge_process(const struct search *search, const struct pauses *pauses)
{
    const struct pause *hang = worst_hang(NULL, pauses);
    const uint32_t doubtful = GPUTAP_PAUSE_IS_BUSY | GPUTAP_PAUSE_IS_OLDER;

    if (hang)
        add_alone(search, hang, "");
    else if (pauses->count && pauses->at[0].flags == doubtful)
        vec_push(search->shown, pauses->at);
}

void stuck_find(struct findings *findings, struct shown_pauses *shown,
                const struct estimate *estimate)
{
    const struct profile *profile = estimate->profile;
    const struct jobs *jobs = &profile->jobs;
    struct search search = {findings, shown, estimate, profile};
    bool *is_judged = allocate(jobs->count, sizeof *is_judged);

    for (size_t i = 0; i < jobs->count; i++)
        is_judged[i] = judge_job(&search, &jobs->at[i]);
    for (uint32_t id = 0; id < profile->processes.count; id++)
        if (!jobs->of_process || jobs->of_process[id] == NO_ID || !is_judged[jobs->of_process[id]])
            judge_process(&search, &profile->processes.at[id].pauses);
    free(is_judged);
}
