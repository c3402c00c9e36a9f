/* A call path as views show it: process, ranges, functions, modules, graph and kernel. */
#pragma once

#include "collector/profile/estimate.h"

enum location_kind {
    AT_PROCESS,
    AT_RANGE,
    AT_NATIVE,
    AT_PYTHON,
    AT_GRAPH,
    AT_KERNEL,
    AT_MODULE,
    AT_PHASE, /* where the backward pass, a graph's capture or a collective begins */
};

/* As the pages' data has it. */
const char *location_kind_name(enum location_kind kind);

static inline bool has_cxx_name(enum location_kind kind)
{
    return kind == AT_NATIVE || kind == AT_KERNEL;
}

/* Text is given as ids in `struct locations`' strings, where 0 is "". */
struct location {
    uint32_t kind, name, file, line, module;
};

/* Gives each distinct location an id. */
struct locations {
    const struct profile *profile;
    bool full_names;
    struct table strings, table;
    struct table names; /* a string of the profile's to its shown form */
    struct ids path;
};

void locations_init(struct locations *locations, const struct profile *profile, bool full_names);
void locations_free(struct locations *locations);

/* The ids of the path's locations, outermost first. Valid until the next call. A path whose variant
 * is NO_ID ends without a kernel. */
const struct ids *locations_of(struct locations *locations, const struct path *path);

/* Adds up the GPU time of the paths that look the same: from their ids to a double. */
void locations_sum_paths(struct locations *locations, const struct paths *paths,
                         struct table *sums);

static inline const struct location *location_at(const struct locations *locations, uint32_t id)
{
    return table_key(&locations->table, id);
}

static inline const char *location_text(const struct locations *locations, uint32_t string)
{
    return table_key(&locations->strings, string);
}

/* As "name (file:line)", with the file's base name. The caller frees it. */
char *location_label(const struct locations *locations, uint32_t id);

/* "graph 7", or what the site for all further graphs is called. */
const char *graph_label(uint32_t graph_id, char label[static 32]);
