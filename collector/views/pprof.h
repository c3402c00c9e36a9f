/* Builds a pprof profile from paths of any number of profiles, none of which need stay. */
#pragma once

#include "collector/profile/estimate.h"

struct pprof {
    struct table strings;
    struct table functions; /* a name and a file */
    struct table locations; /* a function and a line */
    struct table samples;   /* labels and locations, to launches and time */
    struct ids comments;

    /* Set these after pprof_init, if need be. */
    size_t most_samples, most_bytes;
    bool has_pc_samples; /* as a third type of sample */
    bool has_memory;     /* as the last */
    bool has_few_labels; /* only the GPU's: a server makes a series of each set of labels */
};

void pprof_init(struct pprof *pprof);
void pprof_free(struct pprof *pprof);

/* Adds paths until a limit is reached, and returns how many. */
size_t pprof_add(struct pprof *pprof, const struct profile *profile, const struct path *paths,
                 size_t count);
void pprof_comment(struct pprof *pprof, const char *text);

/* No less than its packed size before compression. */
size_t pprof_bytes(const struct pprof *pprof);

/* Fills `gzipped`. Returns the size before compression, or 0 if that is more than pprof allows. */
size_t pprof_pack(struct pprof *pprof, uint64_t start_unix_ns, uint64_t duration_ns,
                  struct bytes *gzipped);
