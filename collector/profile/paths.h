/*
 * Divides the estimate among call paths. The layers of a model share their sites, and a site has
 * too few picks to say how its time divides among them. A census says so exactly. So the part of a
 * kernel's time whose picks came from stacks in the census is divided as the census has it, and the
 * rest stays with its picks.
 */
#pragma once

#include "collector/profile/weights.h"

/*
 * The kernels that were launched from one stack. After a census, `variant` is any of the kernel's.
 */
struct path {
    uint32_t process, graph_id, stack, variant;
    uint32_t is_guessed; /* a timeline takes one stack for a site, so its modules may be others */
    uint32_t
        host_flags;    /* of host samples, whose paths have no variant, and idle time as `gpu_ns` */
    bool is_for_peers; /* of host samples: the thread waits for other ranks */
    uint64_t samples;
    double launches, gpu_ns;
    double loop_gpu_ns; /* the part of `gpu_ns` from within the process's loop */
};

struct paths {
    VEC_FIELDS(struct path);
};

struct path_builder;

struct path_builder *paths_begin(const struct profile *profile, const struct weights *weights);

/* Adds a leaf's estimate. `picks` is the leaf's count of kernels. */
void paths_add(struct path_builder *builder, uint32_t stratum, struct path path,
               struct weighted picks);

/* Frees the builder. The largest path comes first. */
struct paths paths_finish(struct path_builder *builder);
