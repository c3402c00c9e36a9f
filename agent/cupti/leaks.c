#include "agent/cupti/leaks.h"

#include "agent/base/problems.h"
#include "agent/cupti/state.h"

enum {
    WORTH_A_WARNING = 500000 /* launches, or 16 MB */
};

void leaks_note_node(struct cupti_session *session, struct thread *thread)
{
    SET_RELAXED(session->leaks.has_seen_node, true);
    if (thread)
        SET_RELAXED(thread->has_made_node, true);
}

/* Copies to and from the host do not leak. */
void leaks_note_transfer(struct cupti_session *session, const struct cupti_copy *record)
{
    const struct cupti_transfer *head = &record->head;

    if (record->tail.graph_id &&
        (head->kind == CUPTI_KIND_MEMSET ||
         (head->from == CUPTI_MEMORY_DEVICE && head->to == CUPTI_MEMORY_DEVICE)))
        SET_RELAXED(session->leaks.has_seen_transfer_node, true);
}

bool leaks_are_likely(const struct cupti_session *session)
{
    return session->leaks.launches >= WORTH_A_WARNING;
}

void leaks_count(struct cupti_session *session, const struct thread *thread, uint64_t launches)
{
    if (session->is_visit || !thread->has_made_node || !session->leaks.has_seen_transfer_node ||
        !has_quirk(session->cupti, QUIRK_LEAKS_AT_EAGER_LAUNCHES) || leaks_are_likely(session))
        return;
    session->leaks.launches += launches;
    if (leaks_are_likely(session))
        problem_report(0, "cupti",
                       "CUPTI is probably leaking 32 bytes at each launch, since it started before "
                       "a graph with copies or memsets was made; restart with GPUTAP_START=15m, or "
                       "however long the program takes to make its graphs");
}
