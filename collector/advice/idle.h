/* Sorts the host's stacks from while the GPU was idle by their cause, and finds their hottest
 * lines. */
#pragma once

#include "collector/timeline/utilization.h"

enum idle_cause {
    IDLE_FOR_INPUT, /* the thread is in a data loader */
    IDLE_AT_WAIT,   /* it is on a line where it waits for the GPU */
    IDLE_LAUNCHING, /* it is running a model, or is about to launch */
    IDLE_FOR_PEERS,
    IDLE_ELSEWHERE,
    IDLE_CAUSES
};

/* Copies of the utilization's paths. */
struct idle_group {
    struct paths paths;
    double ns, samples, blocked_ns;
};

struct idle_causes {
    struct idle_group of[IDLE_CAUSES];
};

void idle_sort(struct idle_causes *causes, const struct profile *profile,
               const struct utilization *use);
void idle_group_add(struct idle_group *group, const struct paths *paths);
void idle_free(struct idle_causes *causes);

/* The time at one source line, over all of its stacks. */
struct hot_line {
    struct symbol source;
    uint32_t stack; /* the one with the most of that time */
    double ns, stack_ns;
};

struct hot_lines {
    VEC_FIELDS(struct hot_line);
};

/* The path's line. Most traces have none, and there its range stands in. */
struct symbol place_of_path(const struct profile *profile, const struct path *path);

/* By the line that a user would look at, the hottest first. */
struct hot_lines hot_lines_of(const struct profile *profile, const struct paths *paths);

/* Where the time at that line divides, down in the Python code that it calls. Maybe nowhere. */
struct hot_lines hot_lines_inside(const struct profile *profile, const struct paths *paths,
                                  struct symbol line);

/* "a (f.py:1) for 60%, b (f.py:2) for 20%", as printable text. The caller frees it. */
char *hot_lines_text(const struct profile *profile, const struct hot_lines *lines, double whole_ns);
