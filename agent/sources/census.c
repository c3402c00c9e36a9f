#include "agent/sources/census.h"

#include <sys/mman.h>

#include "agent/base/memory.h"
#include "agent/output/probes.h"
#include "common/base.h"
#include "common/hash.h"

struct kept_stack {
    struct kept_stack *next; /* in its bucket */
    unsigned sent_in;        /* the store's epoch, plus 1 */
    uint32_t size;           /* of the message, whose frames follow */
    struct gputap_stack message;
};

struct census_entry {
    struct census_entry *next;
    struct kept_stack *stack;
    uint32_t trail;
    struct gputap_census_launch launch;
};

struct census_memory {
    struct kept_stack *buckets[2048];
    _Alignas(uint64_t) char bytes[32 << 20];
};

static void *take_room(struct census_store *store, size_t size)
{
    size = roundup(size, sizeof(uint64_t));
    if (size > sizeof store->memory->bytes - store->used)
        return NULL;
    store->used += size;
    return store->memory->bytes + store->used - size;
}

static struct kept_stack *keep_stack(struct census_store *store, uint64_t place, const char *frames,
                                     size_t size)
{
    struct kept_stack **bucket = &store->memory->buckets[place % COUNT_OF(store->memory->buckets)];
    struct kept_stack *stack = *bucket;

    while (stack && stack->message.place != place)
        stack = stack->next;
    if (stack || !(stack = take_room(store, sizeof *stack + size)))
        return stack;
    *stack = (struct kept_stack){*bucket,
                                 0,
                                 (uint32_t)(sizeof stack->message + size),
                                 {MESSAGE_HEAD(GPUTAP_MSG_STACK, stack->message), place}};
    memcpy(stack + 1, frames, size);
    return *bucket = stack;
}

void census_add(struct census_store *store, struct census *census, struct launching_thread *caller,
                struct gputap_site site, uint32_t flags)
{
    struct stack_walker *walker = &caller->walker;
    size_t size =
        stack_capture(walker, caller->scratch, sizeof caller->scratch - sizeof caller->stack);
    uint64_t place = hash_bytes(caller->scratch, size, 0);

    flags |= (walker->autograd.is_known ? GPUTAP_HAS_SEQUENCE : 0) |
             (walker->autograd.is_backward ? GPUTAP_IS_BACKWARD : 0);
    pthread_mutex_lock(&store->lock);
    store->memory = store->memory ?: memory_reserve(sizeof *store->memory);

    struct kept_stack *stack =
        store->memory ? keep_stack(store, place, caller->scratch, size) : NULL;
    struct census_entry *entry = stack ? take_room(store, sizeof *entry) : NULL;
    if (entry) {
        *entry = (struct census_entry){
            NULL, stack, caller->trail, {site, place, walker->autograd.sequence, flags, 0}};
        *(census->last ? &census->last->next : &census->first) = entry;
        census->last = entry;
        census->count++;
    }
    census->is_spoilt |= !entry;
    pthread_mutex_unlock(&store->lock);
}

/* Entries never change once they are counted, so no thread waits while they are sent. */
void census_send(struct census_store *store, const struct census *census,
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
        if (entry->stack->sent_in != store->epoch + 1)
            message_send(&entry->stack->message.head, entry->stack->size);
        entry->stack->sent_in = store->epoch + 1;
        message.at[head->count] = entry->launch;
        message.at[head->count++].duration_ns = trails ? trail_duration(trails, entry->trail) : 0;
        if (++sent == whole.count || head->count == COUNT_OF(message.at)) {
            message_flush(head);
            message.fixed.first = sent;
        }
    }
}

void census_store_clear(struct census_store *store)
{
    if (store->used)
        madvise(store->memory, sizeof *store->memory, MADV_DONTNEED);
    store->used = 0;
}
