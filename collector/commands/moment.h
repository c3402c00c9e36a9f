/*
 * Decides when `record` begins and ends: after a delay, once the program's loop is steady, or from
 * cudaProfilerStart to cudaProfilerStop. Until then a scout follows the processes, so that a
 * recorder can take over in mid-run, as in a rotation of `serve`.
 */
#pragma once

#include "collector/recorder/recorder.h"

struct moment_options {
    double delay_seconds; /* from the first launch */
    uint64_t steps;       /* or 0 */
    bool follows_profiler, awaits_loop;
};

struct moment {
    struct moment_options options;
    struct recorder *scout; /* NULL once the moment has come */
    struct bytes kept;      /* the events that an agent sends only once */
    uint64_t first_launch_ns;
    uint32_t profiled_pid;             /* that has called cudaProfilerStart, or 0 */
    uint64_t from_unix_ns, to_unix_ns; /* when it did, and called cudaProfilerStop; or 0 */
};

void moment_init(struct moment *moment, struct moment_options options);
void moment_free(struct moment *moment);

/* Call with every event, before any recorder has it. */
void moment_take_event(struct moment *moment, const struct event *event);
void moment_poll(struct moment *moment);

bool moment_has_come(const struct moment *moment);

/* Gives the recorder all that it has missed and still needs. The moment has then passed. */
void moment_hand_over(struct moment *moment, struct recorder *recorder);

/* Whether the recorder has all the steps, or all the profiler's stretch, that were asked for. */
bool moment_is_over(const struct moment *moment, const struct recorder *recorder);

/* Tells readers exactly which part of the recording was asked for. */
void moment_write_window(const struct moment *moment, struct recorder *recorder);

/* What never happened, as in "before ...". */
const char *moment_describe(const struct moment *moment);
