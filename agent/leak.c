#include "agent/leak.h"

#include "agent/cupti.h"
#include "agent/problems.h"
#include "agent/threads.h"

enum {
    WORTH_A_WARNING = 500000 /* launches, or 16 MB */
};

static uint64_t leaky_launches;

void leak_note_node(const struct cupti_graph_node *node)
{
    bool is_transfer = node && (node->type == CUDA_NODE_COPY || node->type == CUDA_NODE_MEMSET);
    struct thread *thread =
        is_transfer && cupti.version >= CUPTI_VERSION_12_9 ? thread_self() : NULL;

    if (thread)
        thread->may_leak = true;
}

bool leak_is_likely(void)
{
    return leaky_launches >= WORTH_A_WARNING;
}

void leak_count(const struct thread *thread, uint64_t launches)
{
    if (!thread->may_leak || leak_is_likely())
        return;
    leaky_launches += launches;
    if (leak_is_likely())
        problem_report(0, "cupti",
                       "CUPTI is probably leaking 32 bytes at each launch, since it started before "
                       "a graph with copies or memsets was made; restart with GPUTAP_START=10m, or "
                       "however long the program takes to make its graphs");
}
