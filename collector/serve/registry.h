/* The processes that `serve` collects from, with their labels and series, across segments. */
#pragma once

#include "collector/capture/targets.h"
#include "collector/recording/tracing.h"
#include "collector/serve/incidents.h"
#include "collector/serve/pace.h"
#include "collector/serve/selector.h"
#include "collector/serve/series.h"
#include "collector/serve/slowdown.h"

enum agent_state {
    AGENT_WAITING, /* for its agent to answer, or to start */
    AGENT_COLLECTING,
    AGENT_OFF,
    AGENT_STATES
};

/* What a process last said of CUPTI's place in it. */
struct tracing_state {
    bool is_known;
    uint64_t segment; /* the serial of the one that heard it */
    enum tracing_mode mode;
    uint64_t visits, leaked_bytes, leak_limit_bytes;
};

/* What look_back.c knows of a process's present agent. */
struct step_watch {
    uint64_t instance;
    uint32_t flags; /* of its last status */
    struct slowdown slowdown;
};

struct registry_entry {
    pid_t pid;
    struct labels labels;
    enum agent_state state;
    uint64_t ended_ns; /* or 0 */
    unsigned holders;  /* segments that point to this entry */
    bool is_shown;     /* from its first event until a last scrape has had time to come */
    bool is_leaking, has_launched;
    struct tracing_state tracing;

    struct series series;
    struct pace pace;
    struct incidents incidents;
    double nccl_ns, overhead_ns, untimed_launches;

    struct step_watch watch;
    uint64_t slowdowns, slowdown_timelines;
};

struct registry {
    struct selector selector;
    struct targets *targets; /* that use its filter */
    const char *kubelet_logs;
    struct series_limits limits;
    VEC(struct registry_entry *) entries; /* oldest first */
    uint64_t polled_ns;
};

int registry_init(struct registry *registry, const struct serve_options *options); /* reports */
void registry_free(struct registry *registry);

/* The filter through which the registry learns of processes. */
struct target_filter registry_filter(struct registry *registry, struct targets *targets);

/* At its first launches a process is judged again: a worker may have set its rank since. */
void registry_take_launches(struct registry *registry, pid_t pid);

/* The latest entry with this PID, or NULL. */
struct registry_entry *registry_find(const struct registry *registry, pid_t pid);

/* The same, but it is made if need be. The entry stays until the caller decrements `holders`. */
struct registry_entry *registry_hold(struct registry *registry, pid_t pid);

/* Call often. Drops the entries of processes that are long gone. */
void registry_poll(struct registry *registry);
