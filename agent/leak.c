#include "agent/leak.h"

#include "agent/cupti.h"
#include "agent/problems.h"
#include "agent/threads.h"

enum {
    WORTH_A_WARNING = 500000 /* launches, or 16 MB */
};

static atomic_bool has_seen_node, has_seen_transfer_node;
static uint64_t leaky_launches;

void leak_note_node(void)
{
    struct thread *thread = thread_self();

    SET_RELAXED(has_seen_node, true);
    if (thread)
        SET_RELAXED(thread->has_made_node, true);
}

/* Copies to and from the host do not leak. */
void leak_note_transfer(const struct cupti_copy *record)
{
    const struct cupti_transfer *head = &record->head;

    if (record->tail.graph_id &&
        (head->kind == CUPTI_KIND_MEMSET ||
         (head->from == CUPTI_MEMORY_DEVICE && head->to == CUPTI_MEMORY_DEVICE)))
        SET_RELAXED(has_seen_transfer_node, true);
}

bool leak_needs_transfers(void)
{
    return has_seen_node && cupti.version >= CUPTI_VERSION_12_9;
}

bool leak_is_likely(void)
{
    return leaky_launches >= WORTH_A_WARNING;
}

void leak_count(const struct thread *thread, uint64_t launches)
{
    if (!thread->has_made_node || !has_seen_transfer_node || cupti.version < CUPTI_VERSION_13_0 ||
        leak_is_likely())
        return;
    leaky_launches += launches;
    if (leak_is_likely())
        problem_report(0, "cupti",
                       "CUPTI is probably leaking 32 bytes at each launch, since it started before "
                       "a graph with copies or memsets was made; restart with GPUTAP_START=15m, or "
                       "however long the program takes to make its graphs");
}
