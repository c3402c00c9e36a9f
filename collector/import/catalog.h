/*
 * Numbers the strings, frames, stacks, sites and variants of the recording that a trace becomes,
 * and writes the record of each on its first use. So call these between records, not within one.
 */
#pragma once

#include "collector/recording/writer.h"
#include "collector/util/table.h"

enum {
    TRACE_PROCESS = 0, /* a trace is of one process */
    DEEPEST_CHAIN = 1024,
};

struct catalog_frame {
    struct frame_fields fields;
    uint64_t bytes; /* of a collective */
};

/*
 * A chain is a frame with all those outside it, under one id, so that going one frame deeper is one
 * look-up. Chain 0 is empty.
 */
struct chain {
    uint32_t outer, frame;
};

/* Chains that make a stack when they are put together, the outermost first. */
struct stack_parts {
    uint32_t callers_ranges, ranges, code;
};

struct catalog {
    struct writer *writer;
    struct table strings, frames, sites, variants;
    struct table chains; /* struct chain to its depth, a uint32_t */
    struct table stacks; /* struct stack_parts */
    uint64_t stack_frames;
};

void catalog_init(struct catalog *catalog, struct writer *writer);
void catalog_free(struct catalog *catalog);

uint32_t catalog_string(struct catalog *catalog, const char *text);
uint32_t catalog_frame(struct catalog *catalog, struct frame_fields fields, uint64_t bytes);
uint32_t catalog_site(struct catalog *catalog, uint32_t kernel_name, uint32_t graph_id);
uint32_t catalog_variant(struct catalog *catalog, struct variant_fields variant);

/* A native frame that has a symbol and nothing else. */
uint32_t catalog_function(struct catalog *catalog, const char *name);

/* A chain of DEEPEST_CHAIN frames stays as it is. */
uint32_t catalog_chain(struct catalog *catalog, uint32_t outer, uint32_t frame);

/* Fills in a chain's frames, the outermost first, and returns how many. */
size_t catalog_unchain(const struct catalog *catalog, uint32_t chain,
                       uint32_t frames[static DEEPEST_CHAIN]);

/* New stacks are empty once all stacks together have 32 million frames. */
uint32_t catalog_stack(struct catalog *catalog, struct stack_parts parts);

static inline const char *catalog_text(const struct catalog *catalog, uint32_t string)
{
    return table_key(&catalog->strings, string);
}

static inline const struct frame_fields *catalog_fields(const struct catalog *catalog,
                                                        uint32_t frame)
{
    return table_key(&catalog->frames, frame);
}
