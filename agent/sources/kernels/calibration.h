/*
 * What visits have taught about each site, and how that corrects the readings of CUDA events.
 * docs/accuracy.md explains the rules. Hold the correlation lock, except where stated.
 */
#pragma once

#include "agent/sources/kernels/models.h"
#include "agent/sources/kernels/overlap.h"
#include "agent/sources/kernels/split.h"
#include "agent/sources/sites.h"
#include "agent/sources/trails.h"

enum {
    KEPT_DURATIONS = 8,
    FIRST_READINGS = 5,
    REMEMBERED_LAUNCHES = 1 << 17,
};

struct traced_sum {
    uint64_t launches;
    double ns, squares;
};

/* One site's. For a graph, a duration is the sum of its kernels'. */
struct calibration {
    /* From the last visit that saw the site. `mean_ns` is 0 until one has. */
    float mean_ns, spread_ns;
    float standard_error; /* of the mean, relative to it */
    uint64_t first_taught_ns, taught_ns;
    unsigned late_changes; /* visits in a row that ended with the site away from their mean */
    struct split split;

    /* A random few of an eager site's traced durations, relative to their mean. */
    float durations[KEPT_DURATIONS];
    unsigned next_duration;

    /* From events. */
    float recent_ns;  /* a moving mean of the readings */
    float correction; /* turns a reading into a duration */
    float usual_host_ns;
    float first_readings[FIRST_READINGS]; /* of a graph, since the visit */
    unsigned reading_count;
    int disagreements; /* readings in a row that were too high, or too low if negative */

    /* Of the visit in progress. */
    struct calibration *next_traced;
    struct site *site;
    struct traced_sum all;
    struct traced_sum early, half; /* `all` when its launches were at the last two powers of two */
    struct traced_sum whole,
        tallied; /* launches of which no more records can come; and those sent so far */
    float new_durations[KEPT_DURATIONS];
    double last_ns, last_squares; /* moving means of an eager site's last launches */
    bool lacks_record;

    unsigned asked_in, asks; /* the visits that it has asked for and that have not seen it */
};

struct calibrations {
    atomic_uint visit; /* the number of the one in progress, or 0 */
    unsigned visits;
    int64_t wall_offset_ns;     /* CLOCK_REALTIME less CLOCK_MONOTONIC, when it began */
    struct calibration *traced; /* in that visit */
    size_t split_nodes;         /* in all graphs */
    float offset_ns[2];         /* what events add to a kernel, on a busy stream and an idle one */
    unsigned offset_lessons[2]; /* the readings that each has been learnt from */
    uint64_t random;
    struct models models;
    struct trails *trails; /* that visits teach too, or NULL */

    /* The sites of the visit's launches, by correlation id. Launching threads write these. */
    struct traced_launch {
        _Atomic uint32_t id;
        _Atomic uint32_t trail;
        atomic_bool has_record;
        uint32_t
            early_id; /* a record of this launch came before its call had ended; readers only */
        struct site *_Atomic site;
    } launches[REMEMBERED_LAUNCHES];
};

/* What two events said of one launch. */
struct reading {
    uint64_t elapsed_ns, host_ns;
    bool was_idle;
};

/* A launch's duration, as far as it is known. */
struct judgement {
    double ns, shared_error; /* the second is relative; see struct gputap_kernels */
    enum gputap_timing timing;
    double doubted_ns; /* a reading that was far longer, and is believed if the next ones agree; or
                          0 */
};

void calibrations_init(struct calibrations *all);
void calibrations_begin_visit(struct calibrations *all);

/* On a launching thread, without the lock. */
void calibrations_note_launch(struct calibrations *all, struct site *site, uint32_t correlation_id,
                              uint32_t trail);
void calibrations_note_record(struct calibrations *all, const struct cupti_kernel *kernel,
                              struct own_time time);

/* Turns what the visit has traced into what is known. */
void calibrations_end_visit(struct calibrations *all);

void calibration_forget(struct calibrations *all, struct site *site); /* not during a visit */

/* `reading` is NULL for a launch without events, whose site must then be calibrated. */
struct judgement calibration_judge(struct calibrations *all, struct site *site,
                                   const struct reading *reading);

/* For a launch whose reading was doubted. Returns false if it is better to wait for more. */
bool calibration_judge_again(struct site *site, double doubted_ns, bool may_wait,
                             struct judgement *judgement);

/* Whether the site's durations are so short that events alone say little. */
bool calibration_would_help(const struct site *site, const struct reading *reading);

/*
 * Whether the site asks for a visit: it is new, its readings have moved, or no event watches it and
 * its last visit is old. With less `room` (see struct budget), a visit takes longer to grow old.
 */
bool calibration_asks_for_visit(struct calibrations *all, struct site *site, uint64_t now,
                                double room);
