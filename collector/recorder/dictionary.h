/*
 * Gives ids to the things that samples refer to, and writes each into the recording the first time.
 * Memory for them is limited for each process and in all; past that, they get NO_ID, or 0 where
 * that means "none", and a loss is counted.
 */
#pragma once

#include "collector/recorder/process.h"
#include "collector/recording/writer.h"
#include "collector/symbols/demangler.h"

struct dictionary {
    struct writer *writer;
    struct table strings, sites, variants, frames, stacks, partitions;
    struct table demangled; /* a hash of a kernel's name to the id of its readable form */
    struct demangling_costs demangling;
    size_t bytes;
};

/* The value of each entry in `sites`. */
struct site_state {
    size_t most_kernels;    /* in one launch */
    uint64_t last_timed_ns; /* when the latest launch that has had kernels was made */
};

void dictionary_init(struct dictionary *dictionary, struct writer *writer);
void dictionary_free(struct dictionary *dictionary);

/* Charges memory to a process, if the limits allow. A NULL process is the collector itself. */
bool dictionary_charge(struct dictionary *dictionary, struct process *process, size_t bytes);

uint32_t dictionary_string(struct dictionary *dictionary, struct process *process, const char *text,
                           size_t size);
uint32_t dictionary_kernel_name(struct dictionary *dictionary, struct process *process,
                                const char *mangled, size_t size);
uint32_t dictionary_site(struct dictionary *dictionary, struct process *process,
                         const struct gputap_site *site, uint32_t name);
uint32_t dictionary_variant(struct dictionary *dictionary, struct process *process,
                            const struct gputap_kernel *kernel, uint32_t name);

void dictionary_partition(struct dictionary *dictionary, struct process *process,
                          const struct gputap_partition *partition, bool is_timeline);

/* `module` tells apart native frames of two files with one name. */
uint32_t dictionary_frame(struct dictionary *dictionary, struct process *process,
                          struct frame_fields frame, uint32_t module);
uint32_t dictionary_collective(struct dictionary *dictionary, struct process *process,
                               struct frame_fields frame, uint64_t bytes);
uint32_t dictionary_stack(struct dictionary *dictionary, struct process *process,
                          const struct ids *frames);
