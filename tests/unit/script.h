/* Writes a recording by hand, with simulated time. Kernel N is named "kN"; there is one process. */
#pragma once

#include "collector/recorder/join.h"

struct script {
    struct writer writer;
    struct dictionary dictionary;
    struct join join;
    struct process process;
};

void script_start(struct script *script, chunk_sink *sink, void *context);
uint32_t script_site(struct script *script, uint32_t site, uint32_t kernel, uint32_t graph_id);
struct joined_kernel script_kernel(struct script *script, uint32_t kernel, uint64_t ns);
void script_launch(struct script *script, uint32_t id, uint32_t site, double weight, bool is_graph);

/* Sends the counts in `process.counts`, as an agent's status would. */
void script_tick(struct script *script, uint64_t eager_total, uint64_t graph_total);
void script_finish(struct script *script);
