/*
 * One look through /proc for processes that have the agent. It is a task: any of them can block it.
 */
#pragma once

#include <stdatomic.h>

#include "collector/capture/maps.h"
#include "collector/util/table.h"
#include "collector/util/task.h"

/* It has no padding. */
struct identity {
    pid_t pid, parent;
    uint64_t start_time; /* tells it from a later process with its PID */
    uint64_t size;
    uint64_t image; /* changes with exec */
    uint64_t name;  /* a hash */
};

/* The value of each PID in a table of processes. */
struct sighting {
    struct identity identity;
    ino_t inode; /* of its directory, which a later process with its PID does not share */
    unsigned same_scans;
    bool is_passed_over; /* as it is now */
    bool is_target;      /* its mappings need no reading */
    bool is_stuck;       /* nothing of it may be read */
};

struct candidate {
    struct identity identity;
    struct maps maps;
};

struct survey {
    struct task task;
    pid_t ancestor; /* whose family is wanted, or a negative number for every process */
    unsigned number;
    struct table before;

    _Atomic pid_t reading; /* these three are shared while the task runs */
    _Atomic uint64_t reading_since_ns;
    atomic_bool is_given_up;

    struct table processes;
    VEC(struct candidate) candidates;
};

/* Copies `before`, the last survey's processes. The caller may mark the copy, then starts it. */
struct survey *survey_new(const struct table *before, pid_t ancestor, unsigned number);

struct sighting *find_sighting(const struct table *processes, pid_t pid); /* or NULL */

/* Whether a process that the survey has sighted is its ancestor, or descends from that. */
bool survey_wants(const struct survey *survey, pid_t pid);

/* Of the whole machine; zeros if they are not known. */
struct census {
    long threads, last_pid;
};

/* It costs little, and never waits. */
struct census take_census(void);

/* Whether a signal or a debugger has stopped the process. */
bool process_is_stopped(pid_t pid);

/* Whether the process is gone, or has begun to exit. */
bool process_has_ended(pid_t pid);
