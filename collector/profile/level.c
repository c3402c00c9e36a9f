#include "collector/profile/level.h"

#include <math.h>

enum {
    STEADY_SAMPLES = 3, /* fewer cannot tell a jump from a long tail */
    LEAST_JUMPS = 2,    /* one site's jump may be an outlier, and says nothing of other sites */
};

#define JUMP_FACTOR 1.5
#define STEADY_SPREAD 0.2 /* the standard deviation, over the mean */
#define MOST_GROWTH 30.0  /* that one site's jump leads us to expect of another */

/* Something that happened to a site: its last sample, or its last jump. */
struct moment {
    uint32_t process, stratum;
    const struct level *level;
    bool is_jump;
};

/* What came after some moment in a process. */
struct later {
    double jumps, growth, growth_squares;
    double sites;     /* that were sampled */
    double witnesses; /* those that were sampled since the first of the jumps */
};

/* What a site's estimate may lack, in nanoseconds. */
struct level_error {
    double shared;   /* if the change came at once; all sites err the same way */
    double variance; /* of whether this site changed with the others */
};

static double untallied(const struct stratum *stratum)
{
    return stratum->launches - stratum->tally.launches;
}

static double mean_of(const struct level *level)
{
    return ratio(level->ns, level->samples);
}

static bool is_near(const struct level *level, double ns)
{
    return ns <= JUMP_FACTOR * mean_of(level) && ns >= mean_of(level) / JUMP_FACTOR;
}

static bool is_steady(const struct level *level)
{
    return level->samples >= STEADY_SAMPLES && level->ns > 0 &&
           level->squares / level->samples <= (1 + pow(STEADY_SPREAD, 2)) * pow(mean_of(level), 2);
}

/* Beside a tally only untraced samples count. Notes the launches of a level that had none. */
static void end_level(struct level *level, double untallied_now)
{
    if (level->has_untraced_sample)
        return;

    double launches = MAX(untallied_now - level->untallied_covered, 0);
    level->uncovered.launches += launches;
    level->uncovered.ns += launches * mean_of(level);
    level->untallied_covered += launches;
}

static void jump(struct levels *levels, double untallied_now, int64_t time_ns, double ns)
{
    struct level *level = &levels->now;

    levels->before_jump = *level;
    end_level(level, untallied_now);
    level->growth = MIN(ns / mean_of(level) - 1, MOST_GROWTH);
    level->has_jumped = true;
    level->jumped_ns = time_ns;
    level->samples = level->ns = level->squares = 0;
    level->has_untraced_sample = false;
}

/* The site is back at once, so it has launches of two lengths, as where layers share it. */
static void undo_jump(struct levels *levels)
{
    struct level odd = levels->now;

    levels->now = levels->before_jump;
    levels->now.samples += odd.samples;
    levels->now.ns += odd.ns;
    levels->now.squares += odd.squares;
}

void level_note_sample(struct profile *profile, uint32_t id, enum gputap_timing timing,
                       int64_t time_ns, double ns)
{
    if (profile->is_live)
        return;

    const struct stratum *stratum = &profile->strata.at[id];
    struct levels *levels = table_get(&profile->levels, &id, sizeof id);
    struct level *level = &levels->now;

    if (stratum->samples.count == 1) /* a graph's first split sample starts it anew too */
        *levels = (struct levels){0};
    if (is_steady(level) && !is_near(level, ns))
        jump(levels, untallied(stratum), time_ns, ns);
    else if (level->has_jumped && level->samples < STEADY_SAMPLES &&
             is_near(&levels->before_jump, ns))
        undo_jump(levels);
    level->samples++;
    level->ns += ns;
    level->squares += ns * ns;
    level->sampled_ns = time_ns;
    level->untallied_at_sample = untallied(stratum);
    if (timing == GPUTAP_TRACED)
        return;
    level->has_untraced_sample = true;
    level->untallied_covered = untallied(stratum);
}

/* The launches that have no time of their own, from a sample or a tally. */
static double untimed(const struct stratum *stratum, const struct stratum_estimate *estimate)
{
    return MAX(estimate->own_launches -
                   MAX(stratum->samples.count,
                       estimate->tallied.launches + stratum->unfiltered.untraced.count),
               0);
}

/* What the site's own jumps show that its untraced samples do not. */
static double uncovered_ns(const struct stratum *stratum, const struct stratum_estimate *estimate,
                           struct level level)
{
    const struct unfiltered *sums = &stratum->unfiltered;

    if (!level.has_jumped || !estimate->tallied.launches || !sums->untraced.count)
        return 0;
    end_level(&level, untallied(stratum));
    return MIN(level.uncovered.launches, untimed(stratum, estimate)) *
           (ratio(level.uncovered.ns, level.uncovered.launches) -
            sums->untraced_ns.linear / sums->untraced.weight);
}

static struct level_error error_of(const struct profile *profile, uint32_t id,
                                   const struct stratum_estimate *estimate,
                                   const struct level *level, const struct later *later)
{
    const struct stratum *stratum = &profile->strata.at[id];
    double since_sample =
        CLAMP(untallied(stratum) - level->untallied_at_sample, 0, untimed(stratum, estimate));
    struct level_error error = {uncovered_ns(stratum, estimate, *level), 0};

    /* An abrupt end takes the last samples, and earlier ones of every level stand in for them. */
    if (level->has_jumped &&
        profile->processes.at[stratum->site.process].flags & PROCESS_ENDED_ABRUPTLY)
        error.shared += since_sample *
                        (mean_of(level) - stratum->unfiltered.ns.linear / stratum->samples.weight);
    if (later->jumps >= LEAST_JUMPS) {
        double ns = since_sample * mean_of(level);

        error.shared += ns * later->growth / later->witnesses;
        error.variance = ns * ns * later->growth_squares / later->witnesses;
    }
    return error;
}

static int64_t time_of(const struct moment *moment)
{
    return moment->is_jump ? moment->level->jumped_ns : moment->level->sampled_ns;
}

static int compare_moments(const void *left, const void *right)
{
    const struct moment *a = left, *b = right;
    int by_time = ORDER(time_of(b), time_of(a)) ?: ORDER(a->is_jump, b->is_jump);

    return ORDER(a->process, b->process) ?: by_time;
}

/* Returns one for each site. It walks back from each process's end. */
static struct level_error *find_errors(const struct stratum_estimate *strata,
                                       const struct profile *profile)
{
    struct level_error *errors = allocate(profile->strata.count, sizeof *errors);
    VEC(struct moment) moments = {0};
    struct later later = {0};

    table_each (entry, &profile->levels) {
        uint32_t id = *(const uint32_t *)table_key(&profile->levels, entry);
        const struct levels *levels = table_value(&profile->levels, entry);
        uint32_t process = profile->strata.at[id].site.process;

        vec_push(&moments, (struct moment){process, id, &levels->now, false});
        if (levels->now.has_jumped)
            vec_push(&moments, (struct moment){process, id, &levels->now, true});
    }
    vec_sort(&moments, compare_moments);
    vec_each (moment, &moments) {
        uint32_t id = moment->stratum;

        if (moment > moments.at && moment[-1].process != moment->process)
            later = (struct later){0};
        if (moment->is_jump) {
            later.jumps++;
            later.witnesses = MAX(later.sites, later.jumps); /* samples can be out of order */
            later.growth += moment->level->growth;
            later.growth_squares += pow(moment->level->growth, 2);
        } else {
            errors[id] = error_of(profile, id, &strata[id], moment->level, &later);
            later.sites++;
        }
    }
    vec_free(&moments);
    return errors;
}

void level_add_errors(const struct stratum_estimate *strata, struct variance *rows,
                      const struct profile *profile)
{
    if (!table_count(&profile->levels))
        return;

    struct level_error *errors = find_errors(strata, profile);
    struct level_error *sums = allocate(table_count(&profile->rows), sizeof *sums);

    table_each (id, &profile->cells) {
        const struct cell *cell = table_value(&profile->cells, id);
        double part =
            ratio(cell->ns.linear, profile->strata.at[cell->stratum].unfiltered.ns.linear);

        if (is_superseded(profile, cell))
            continue;
        sums[cell->row].shared += part * errors[cell->stratum].shared;
        sums[cell->row].variance += part * part * errors[cell->stratum].variance;
    }
    /* The change may have come at any time among those launches: hence a third of the square. */
    table_each (row, &profile->rows)
        variance_add(&rows[row], (pow(sums[row].shared, 2) + sums[row].variance) / 3, INFINITY);
    free(sums);
    free(errors);
}
