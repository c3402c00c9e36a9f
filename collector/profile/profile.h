/*
 * A recording, read in one pass into sums whose size does not depend on its length. A timeline is
 * the exception, and is kept whole.
 * collector/profile/estimate.h turns them into answers.
 */
#pragma once

#include <gputap/messages.h>

#include "collector/profile/filter.h"
#include "collector/profile/hardware.h"
#include "collector/profile/histogram.h"
#include "collector/profile/job.h"
#include "collector/profile/loop.h"
#include "collector/profile/memory.h"
#include "collector/profile/pauses.h"
#include "collector/profile/sample_set.h"
#include "collector/profile/timeline.h"
#include "collector/recording/fields.h"
#include "collector/recording/tracing.h"

/* Each array is indexed by whether the launches are of graphs. */
struct process_counts {
    double launches[2];   /* the agent's totals */
    double attributed[2]; /* the part of them that sites account for */
    double seconds;
};

/* What a process is known by on a fleet, such as its pod. Both are string ids. */
struct process_label {
    uint32_t name, value;
};

enum {
    MOST_PROCESS_LABELS = 12
};

struct census_launch {
    uint32_t subject; /* its site; for a captured launch, its kernel's name */
    uint32_t stack, flags;
    uint32_t modules; /* a stack of those that hold a compiled kernel's parameters, or 0 */
    uint32_t ns;      /* or 0 */
    uint64_t sequence;
    bool has_parameters; /* or else any `modules` are from its neighbours */
};

/* The value of `census_counts`. Visits have timed some of the launches. */
struct census_sums {
    double launches, timed_launches, ns;
};

struct census_launches {
    VEC_FIELDS(struct census_launch);
};

/* A graph's kernels of one name run in the order of their capture, unless its streams branch. */
struct captured_kernel {
    struct ids stacks;
    uint32_t next;
};

/* Where a graph's kernels were captured. */
struct capture {
    struct table kernels; /* a name to struct captured_kernel */
};

struct profiled_process {
    struct process_label labels[MOST_PROCESS_LABELS];
    uint32_t label_count;
    uint32_t pid, flags, cupti_version;
    uint32_t name, off_reason, pc_problem; /* string ids */
    uint32_t note, coarse_note; /* likewise: the agent's last note, and its last while coarse */
    uint64_t leaked_bytes, leak_limit_bytes;
    bool kept;
    uint32_t rank;      /* or NO_ID */
    bool is_rank_named; /* it is from the name of its file, and not from a label there */
    uint32_t group;     /* its title under --split, as a string id; else 0 */

    /*
     * Its times count from the start of its own file, and `offset_ns` puts them on the job's clock.
     */
    uint32_t file;
    uint64_t started_unix_ns;
    int64_t offset_ns;
    struct span window; /* to which its timeline is cut, unless it is empty */
    struct span heard;  /* from its first tick to its last, whatever the filter keeps */

    struct process_counts counts;
    struct process_loop loop;
    struct process_memories memories;
    struct pauses pauses;
    struct census_launches census; /* the parts of one that have been read so far */
};

/* One that loaded CUDA without the agent. */
struct unseen_process {
    uint32_t pid, name;
};

/* Launches that visits traced, whether they were picked or not, and their exact time. */
struct tally {
    double launches, ns;
};

/* What a site's samples took before any filter, to be set against its tally. */
struct unfiltered {
    struct weighted ns;
    struct sample_set untraced; /* those that events timed, and that the tally therefore lacks */
    struct weighted untraced_ns, untraced_squares;
};

/* What a site's launches take at present; see collector/profile/level.h. */
struct level {
    double samples, ns, squares; /* since its last jump */
    bool has_untraced_sample;    /* among those */
    bool has_jumped;
    double growth; /* at that jump: the new level over the old one, less 1 */
    int64_t jumped_ns, sampled_ns;

    /* Its launches outside the tally: at its last sample, and at the last that stood for them. */
    double untallied_at_sample, untallied_covered;
    struct tally uncovered; /* those at earlier levels that only traced samples saw */
};

struct levels {
    struct level now, before_jump;
};

/* A site, as the unit within which timed launches stand for all of them. */
struct stratum {
    struct site_fields site;
    double launches;
    struct looped looped_launches;
    struct sample_set samples;
    struct tally tally;
    struct unfiltered unfiltered;

    /* For a live view, which clears the counts now and then. It uses only `linear` sums. */
    double fresh_samples, fresh_weight; /* since then */
    bool has_older_samples;

    uint32_t total_cell;
    bool is_split;    /* a graph whose kernels are known: its whole-graph samples no longer count */
    bool is_modelled; /* it has been split like another graph, so samples of every kind count */

    /* Weighted sums of its samples' shared errors, as fractions. */
    double own_error;    /* independent of other sites' */
    double common_error; /* of events alone, whose offset all sites share */
};

#define TOTAL_ROW 0 /* stands for all kernels */

/* One kernel name; one in each process, for a profile by process, and in each group of a split. */
struct row_key {
    uint32_t name, process, group;
};

/* What one row's kernels took in the timed launches of one stratum. */
struct cell {
    uint32_t stratum, row;
    struct weighted ns, ns_squares;
    struct weighted timing_ns[TIMINGS]; /* the parts of `ns` */
    double in_sample_ns;
    bool in_sample, is_whole_graph;
};

struct leaf_key {
    uint32_t stratum, stack, variant;
};

struct leaf {
    uint32_t cell;
    struct weighted ns, count;
};

struct variant {
    struct variant_fields fields;
    bool name_kept, is_whole_graph;
    uint32_t collective; /* for a kernel of NCCL's, the kind that its name gives, as a string id */
    bool is_name_only;   /* of a kernel that is known only from a tally */
};

struct symbol {
    uint32_t function, file, line;
};

/*
 * The kind of frame 0, which is in no recording: the frames inside it ran during a graph's capture.
 */
#define FRAME_CAPTURE 0x100

struct frame {
    struct frame_fields fields;
    uint32_t first_symbol, symbol_count; /* innermost first */
    uint64_t bytes;                      /* of a collective */
};

struct stack {
    uint32_t first, count; /* in `stack_frames`, innermost first */
    bool kept;
    bool has_parameters; /* it is of a compiled kernel whose own parameters gave its modules */
};

/* The recording that is being read. The lists give the profile's id for each of its numbers. */
struct reading {
    uint32_t file, first_process, first_frame;
    struct ids strings, processes, sites, variants, frames, stacks;
    uint64_t started_unix_ns;

    /* For a segment of `serve` that goes on from the last one, with its processes and sites. */
    bool continues;
    int64_t shift_ns; /* is added to its times, once the filter has seen them */

    struct span window;
    uint32_t named_rank; /* the rank in the file's name, as a string id, or 0 */
};

/* Set the first five fields, then call profile_init. */
struct profile {
    const struct filter *filter;
    struct profile *all_kernels; /* or NULL; profile_load fills it too. It lacks --kernel. */
    const char *split;           /* the label by whose values rows are kept apart, or NULL */
    bool by_process;
    bool is_live; /* it is read in periods, and shows no intervals */

    bool ended, damaged;
    uint32_t flags;
    uint64_t started_unix_ns, duration_ns;

    size_t files, files_left_out; /* both are 0 for a live profile */
    struct reading reading;
    struct table known_sites, known_variants, known_frames, known_stacks; /* see shared_id */

    struct {
        bool is_known;
        uint32_t code, signal; /* the second is 0 unless one ended it */
    } exit;                    /* of the command */
    uint32_t pc_factor;

    struct table strings;
    VEC(struct unseen_process) missed;
    VEC(struct profiled_process) processes;
    struct table devices;    /* process and device to struct device_fields */
    struct table partitions; /* process and stream to a uint32_t, its multiprocessors */
    VEC(struct stratum) strata;
    VEC(struct variant) variants;
    VEC(struct frame) frames;
    VEC(struct symbol) symbols;
    VEC(struct stack) stacks;
    struct ids stack_frames;
    struct table joined_stacks; /* see collector/profile/stacks.h */
    struct table census_counts; /* struct census_key to struct census_sums */
    struct table captures;      /* process and graph id to struct capture */

    struct table rows;             /* struct row_key to struct histogram */
    struct table cells;            /* stratum and row to struct cell */
    struct table leaves;           /* struct leaf_key to struct leaf */
    struct table losses, counters; /* a name to a uint64_t */
    struct table whole_graphs;     /* a whole graph's cell to its own struct histogram */
    struct table levels;           /* a stratum that has samples to struct levels */
    struct ids touched;

    struct table pcs;              /* struct pc_fields to a double, its samples */
    struct timeline timeline;      /* empty for a sampled recording */
    struct table collective_times; /* struct collective to struct histogram */
    struct jobs jobs;              /* once it is finished */
    struct hardware hardware;
};

void profile_init(struct profile *profile);
void profile_free(struct profile *profile);

/* Makes ready for a further recording's records, which number everything from 0 again. */
void profile_begin_file(struct profile *profile);

/*
 * What part of their say a site's samples keep in a live view: `fade`, or less if they would still
 * outweigh the latest period's, which happens when the site's launches have become rarer.
 */
static inline double fade_behind(double fade, double weight, double latest_weight)
{
    return MIN(fade, latest_weight / weight);
}

/* For a live view: clears the counts, and gives the timings so far less say. */
void profile_start_period(struct profile *profile, double fade);

/* NULL if the recording does not describe that device. */
const struct device_fields *profile_device(const struct profile *profile, uint32_t process,
                                           uint32_t device);

/* The multiprocessors that a stream of a green context may use; 0 for any other stream. */
uint32_t profile_partition(const struct profile *profile, uint32_t process, uint32_t stream);

/* NULL if the agent did not see that graph's capture. */
struct capture *profile_capture(const struct profile *profile, uint32_t process, uint32_t graph_id);

void capture_free(struct capture *capture);

/* In a table of losses or counters; 0 if it has no such name. */
uint64_t amount_of(const struct table *amounts, const char *name);
uint64_t profile_loss(const struct profile *profile, const char *cause);

bool profile_has_flag(const struct profile *profile, uint32_t process_flag);

/* Whether the process was read from a trace of torch.profiler's. */
static inline bool is_imported(const struct profile *profile, uint32_t process)
{
    return profile->processes.at[process].flags & PROCESS_IMPORTED;
}

static inline bool has_exited(const struct profiled_process *process)
{
    return process->flags & (GPUTAP_EXITING | PROCESS_ENDED_ABRUPTLY);
}

/* Whether launches from its last tenth of a second may be missing. */
static inline bool lacks_its_end(const struct profiled_process *process)
{
    return (process->flags & (PROCESS_ENDED_ABRUPTLY | PROCESS_COUNTED_TO_END)) ==
           PROCESS_ENDED_ABRUPTLY;
}

/* Whether the cell, and so each of its leaves, holds samples that better ones have replaced. */
static inline bool is_superseded(const struct profile *profile, const struct cell *cell)
{
    return cell->is_whole_graph && profile->strata.at[cell->stratum].is_split;
}

static inline struct row_key row_key_of(const struct profile *profile, uint32_t name,
                                        uint32_t process)
{
    return (struct row_key){name, profile->by_process ? process : 0,
                            profile->processes.at[process].group};
}

static inline const char *profile_text(const struct profile *profile, uint32_t string)
{
    return table_key(&profile->strings, string);
}

static inline const char *profile_kernel_name(const struct profile *profile, uint32_t string)
{
    return string ? profile_text(profile, string) : "[unnamed kernel]";
}
