#include "collector/timeline/ranks.h"

#include <math.h>

#include "collector/profile/mean_error.h"
#include "collector/profile/process.h"
#include "collector/profile/variance.h"
#include "collector/util/statistics.h"

#define MOSTLY 0.8

const char *const rank_part_names[RANK_PARTS] = {"compute", "communication", "waiting", "idle"};

/* One process's time in NCCL's kernels, as the estimate has it. */
struct nccl_sums {
    double ns, known_ns, waiting_ns; /* the third is a part of the second */
    uint32_t members;
};

/* What is known of each process. */
struct sources {
    const struct profile *profile;
    const struct utilization **uses;
    struct nccl_sums *nccl;
    struct mean_errors *errors;
    struct stands *stands;
};

/* A rank's time in collectives with nothing else to run, as shares. */
struct exposed {
    double met, waiting;  /* in meetings that timelines have whole, and the part of that */
    double rest;          /* of which what all ranks have is taken for transfer, */
    double most_transfer; /* but no more than this */
    bool is_waiting_known;
};

static void add_paths(struct sources *sources, const struct estimate *estimate,
                      const struct collectives *collectives)
{
    vec_each (path, &estimate->paths) {
        const struct collective_row *row = collectives_find(collectives, estimate->profile, path);
        const struct utilization *use = sources->uses[path->process];
        struct nccl_sums *sums = &sources->nccl[path->process];

        if (!row || !use)
            continue;

        double part = use->is_of_loop ? ratio(path->loop_gpu_ns, path->gpu_ns) : 1;
        sums->ns += part * path->gpu_ns;
        sums->members = MAX(sums->members, row->collective.members);
        if (isnan(row->transfer_ns))
            continue;
        sums->known_ns += part * path->gpu_ns;
        sums->waiting_ns += part * (path->gpu_ns - path->launches * row->transfer_ns);
    }
}

/* Of a share that host samples give. */
static double host_error(const struct utilization *use, double share)
{
    double samples = MAX(independent_samples(use), 1);

    return share > 0 ? sqrt((share * (1 - share) + 1 / samples) / samples) : 0;
}

static struct exposed from_timeline(struct rank *rank, const struct stands *stands)
{
    const struct utilization *use = rank->use;
    double whole_ns = stands->gpus * use->observed_ns, on_gpu = 0, on_host = 0;
    struct exposed exposed = {.most_transfer = INFINITY};

    vec_each (stand, stands) {
        *(stand->is_on_host ? &on_host : &on_gpu) += stand->ns / whole_ns;
        if (!isnan(stand->waiting_ns)) {
            exposed.met += stand->ns / whole_ns;
            exposed.waiting += stand->waiting_ns / whole_ns;
        }
    }

    double sampled = use->peers_ns / use->observed_ns;
    if (sampled > on_host / MOSTLY) /* these collectives are of the host's own memory */
        rank->collectives_error = host_error(use, on_host = sampled);
    on_host = MIN(on_host, idle_share(use));
    rank->collectives = on_gpu + on_host;
    rank->parts[RANK_IDLE] = idle_share(use) - on_host;
    exposed.rest = rank->collectives - exposed.met;
    exposed.is_waiting_known = exposed.met > MOSTLY * rank->collectives;
    return exposed;
}

/* Samples do not show what overlaps, but compute hides whatever does not fit beside it. */
static struct exposed from_samples(struct rank *rank, const struct nccl_sums *sums,
                                   struct mean_errors errors)
{
    const struct utilization *use = rank->use;
    double whole_ns = use->gpus * use->observed_ns, busy = 1 - idle_share(use);
    double nccl = sums->ns / whole_ns, compute = MIN(use->gpu_ns / whole_ns - nccl, busy);
    double on_gpu = CLAMP(busy - compute, 0, nccl);
    double on_host = MIN(use->peers_ns / use->observed_ns, idle_share(use));

    rank->collectives = nccl + on_host;
    rank->compute_error = compute * errors.compute;
    rank->collectives_error = joint_error(nccl * errors.nccl, host_error(use, on_host));
    rank->parts[RANK_IDLE] = idle_share(use) - on_host;
    rank->idle_error = host_error(use, rank->parts[RANK_IDLE]);
    return (struct exposed){.rest = on_gpu + on_host,
                            .most_transfer = rank->collectives - sums->waiting_ns / whole_ns,
                            .is_waiting_known =
                                sums->known_ns / whole_ns > MOSTLY * rank->collectives};
}

static void divide(struct ranks *ranks, const struct exposed *all)
{
    double least = INFINITY, most_transfer = 0;
    size_t known = 0;

    for (size_t i = 0; i < ranks->count; i++) {
        least = MIN(least, all[i].rest);
        most_transfer += all[i].most_transfer / (double)ranks->count;
        known += all[i].is_waiting_known;
    }
    for (size_t i = 0; i < ranks->count; i++) {
        double *parts = ranks->at[i].parts, exposed = all[i].met + all[i].rest;

        parts[RANK_WAITING] = all[i].waiting + all[i].rest - CLAMP(most_transfer, 0, least);
        parts[RANK_COMMUNICATION] = MAX(exposed - parts[RANK_WAITING], 0);
        parts[RANK_COMPUTE] = MAX(1 - exposed - parts[RANK_IDLE], 0);
        ranks->communicates |= ranks->at[i].collectives > 0;
    }
    ranks->is_waiting_known = 2 * known > ranks->count;
}

static double median_step_ns(const struct ranks *ranks)
{
    VEC(double) steps = {0};

    vec_each (rank, ranks)
        if (rank->use->steps)
            vec_push(&steps, mean_step_ns(rank->use));

    double ns = 2 * steps.count > ranks->count ? median_of(steps.at, steps.count) : 0;
    vec_free(&steps);
    return ns;
}

static size_t expected_by(const struct sources *sources, uint32_t process)
{
    const char *size =
        profile_text(sources->profile, process_label(sources->profile, process, "world_size"));

    return MAX(strtoul(size, NULL, 10), sources->nccl[process].members);
}

static void measure(struct ranks *ranks, const struct sources *sources)
{
    struct exposed *exposed = allocate(ranks->count, sizeof *exposed);
    VEC(const struct utilization *) uses = {0};
    bool is_exact = true;

    for (size_t i = 0; i < ranks->count; i++) {
        struct rank *rank = &ranks->at[i];
        uint32_t process = rank->use->process;
        const struct stands *stands = &sources->stands[process];

        exposed[i] = stands->gpus
                         ? from_timeline(rank, stands)
                         : from_samples(rank, &sources->nccl[process], sources->errors[process]);
        vec_push(&uses, rank->use);
        is_exact &= stands->gpus && !rank->collectives_error;
        ranks->expected = MAX(ranks->expected, expected_by(sources, process));
    }
    divide(ranks, exposed);
    ranks->step_ns = median_step_ns(ranks);
    if (is_exact)
        ranks->standing = standing_of(sources->profile, sources->stands, uses.at, uses.count);
    vec_free(&uses);
    free(exposed);
}

static void add_job(struct job_ranks *jobs, const struct job *job, const struct sources *sources)
{
    struct ranks ranks = {.job = job};

    vec_each (process, &job->processes) {
        const struct utilization *use = sources->uses[*process];

        if (use && use->is_idle_known && use->observed_ns > 0)
            vec_push(&ranks, (struct rank){.use = use});
    }
    if (ranks.count > 1)
        measure(&ranks, sources);
    if (ranks.count > 1 && (ranks.communicates ||
                            sources->profile->processes.at[job->processes.at[0]].rank != NO_ID)) {
        vec_push(jobs, ranks);
    } else {
        free(ranks.standing.ns);
        vec_free(&ranks);
    }
}

void ranks_compute(struct job_ranks *jobs, const struct estimate *estimate,
                   const struct collectives *collectives, const struct utilizations *uses,
                   const struct concurrencies *gpus)
{
    const struct profile *profile = estimate->profile;
    size_t count = profile->processes.count;

    if (uses->count < 2 || !profile->jobs.count)
        return;

    struct sources sources = {profile, (const struct utilization **)allocate(count, sizeof(void *)),
                              allocate(count, sizeof *sources.nccl), mean_errors_compute(profile),
                              stands_find(profile, gpus)};
    vec_each (use, uses)
        sources.uses[use->process] = use;
    add_paths(&sources, estimate, collectives);
    vec_each (job, &profile->jobs)
        add_job(jobs, job, &sources);
    stands_free(sources.stands, count);
    free(sources.errors);
    free(sources.nccl);
    free((void *)sources.uses);
}

void ranks_free(struct job_ranks *jobs)
{
    vec_each (ranks, jobs) {
        free(ranks->standing.ns);
        vec_free(ranks);
    }
    vec_free(jobs);
}
