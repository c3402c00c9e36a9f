#include "agent/sources/census.h"

#include "agent/output/probes.h"
#include "common/base.h"

struct census_entry {
    struct census_entry *next;
    struct kept_stack *stack;
    uint32_t trail;
    struct gputap_census_launch launch;
};

void census_add(struct stack_store *store, struct census *census, struct launching_thread *caller,
                struct gputap_site site, uint32_t flags)
{
    struct stack_walker *walker = &caller->walker;
    struct taken_stack taken = stack_take(caller);

    flags |= (walker->autograd.is_known ? GPUTAP_HAS_SEQUENCE : 0) |
             (walker->autograd.is_backward ? GPUTAP_IS_BACKWARD : 0);
    pthread_mutex_lock(&store->lock);

    struct kept_stack *stack = stack_store_keep(store, taken);
    struct census_entry *entry = stack ? stack_store_take_room(store, sizeof *entry) : NULL;
    if (entry) {
        *entry = (struct census_entry){
            NULL, stack, caller->trail, {site, taken.place, walker->autograd.sequence, flags, 0}};
        *(census->last ? &census->last->next : &census->first) = entry;
        census->last = entry;
        census->count++;
    }
    census->is_spoilt |= !entry;
    pthread_mutex_unlock(&store->lock);
}

/* Entries never change once they are counted, so no thread waits while they are sent. */
void census_send(struct stack_store *store, const struct census *census,
                 struct gputap_anchor anchor, const struct trails *trails)
{
    pthread_mutex_lock(&store->lock);
    struct census whole = *census;
    pthread_mutex_unlock(&store->lock);

    struct {
        struct gputap_census fixed;
        struct gputap_census_launch at[500];
    } message = {.fixed = {MESSAGE_HEAD(GPUTAP_MSG_CENSUS, message.fixed), anchor, !trails,
                           .total = whole.count}};
    struct gputap_message *head = &message.fixed.head;
    const struct census_entry *entry = NULL;

    head->stride = sizeof message.at[0];
    for (uint32_t sent = 0; sent < whole.count && !whole.is_spoilt;) {
        entry = entry ? entry->next : whole.first;
        stack_store_send(store, entry->stack);
        message.at[head->count] = entry->launch;
        message.at[head->count++].duration_ns = trails ? trail_duration(trails, entry->trail) : 0;
        if (++sent == whole.count || head->count == COUNT_OF(message.at)) {
            message_flush(head);
            message.fixed.first = sent;
        }
    }
}
