/* The processes that the collector has taken on. It outlasts every recording. */
#pragma once

#include "collector/capture/targets.h"
#include "collector/serve/selector.h"
#include "collector/serve/series.h"

enum member_state {
    MEMBER_WAITING, /* for its agent to answer, or to start CUPTI */
    MEMBER_COLLECTING,
    MEMBER_OFF,
    MEMBER_STATES
};

struct member {
    pid_t pid;
    struct labels labels;
    enum member_state state;
    uint64_t ended_ns; /* or 0 */
    unsigned holders;  /* recordings that point to it */
    bool is_shown;     /* from its first event until a last scrape has had time to come */
    bool is_leaking;

    struct series series;
    double overhead_ns, untimed_launches;
};

struct roster {
    struct selector selector;
    const char *kubelet_logs;
    struct series_limits limits;
    VEC(struct member *) members; /* oldest first */
    uint64_t tended_ns;
};

int roster_init(struct roster *roster, const struct serve_options *options); /* reports */
void roster_free(struct roster *roster);

/* The filter through which it learns of processes. */
struct target_filter roster_filter(struct roster *roster);

/* The latest member with this PID. It stays until `holders` is taken down again. */
struct member *roster_hold(struct roster *roster, pid_t pid);

/* Call often. It drops the members that are long gone. */
void roster_tend(struct roster *roster);
