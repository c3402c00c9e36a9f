#include "agent/sources/census.h"

#include "agent/output/probes.h"
#include "common/base.h"

/* Once it is counted, only the worker touches it. */
struct compiled_launch {
    struct compiled_call call;
    const struct name *kernel;
    bool is_looked_up;
    struct kept_stack *modules;
};

struct census_entry {
    struct census_entry *next;
    struct kept_stack *stack;
    uint32_t trail;
    struct gputap_census_launch launch;
    struct compiled_launch compiled[]; /* one, with GPUTAP_IS_COMPILED */
};

void census_add(struct stack_store *store, struct census *census, struct launching_thread *caller,
                struct gputap_site site, const struct name *name, uint32_t flags)
{
    struct stack_walker *walker = &caller->walker;
    struct taken_stack taken = stack_take(caller);
    struct compiled_launch compiled = {.kernel = name};
    bool is_compiled = compiled_find_call(&walker->compiled, &walker->frames,
                                          walker->autograd.is_backward, &compiled.call);

    flags |= (walker->autograd.is_known ? GPUTAP_HAS_SEQUENCE : 0) |
             (walker->autograd.is_backward ? GPUTAP_IS_BACKWARD : 0) |
             (is_compiled ? GPUTAP_IS_COMPILED : 0);
    pthread_mutex_lock(&store->lock);

    struct kept_stack *stack = stack_store_keep(store, taken);
    struct census_entry *entry =
        stack ? stack_store_take_room(store, sizeof *entry + is_compiled * sizeof compiled) : NULL;
    if (entry) {
        *entry =
            (struct census_entry){NULL,
                                  stack,
                                  caller->trail,
                                  {site, taken.place, walker->autograd.sequence, .flags = flags}};
        if (is_compiled)
            *entry->compiled = compiled;
        *(census->last ? &census->last->next : &census->first) = entry;
        census->last = entry;
        census->count++;
    }
    census->is_spoilt |= !entry;
    pthread_mutex_unlock(&store->lock);
}

/* NULL if the launch has no parameters. */
static struct kept_stack *modules_of(struct stack_store *store, struct compiled_launch *launch,
                                     struct parameters *parameters)
{
    char frames[MODULE_FRAMES_BYTES];

    if (launch->is_looked_up)
        return launch->modules;
    launch->is_looked_up = true;

    size_t size = parameters_put_modules(parameters, &launch->call,
                                         launch->kernel ? launch->kernel->text : "", frames);
    if (!size)
        return NULL;
    pthread_mutex_lock(&store->lock);
    launch->modules = stack_store_keep(store, stack_of_frames(frames, size));
    pthread_mutex_unlock(&store->lock);
    return launch->modules;
}

/* Launching threads never touch a counted entry, so none waits while entries are sent. */
void census_send(struct stack_store *store, const struct census *census,
                 struct gputap_anchor anchor, const struct trails *trails,
                 struct parameters *parameters)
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
    struct census_entry *entry = NULL;

    head->stride = sizeof message.at[0];
    for (uint32_t sent = 0; sent < whole.count && !whole.is_spoilt;) {
        entry = entry ? entry->next : whole.first;
        stack_store_send(store, entry->stack);

        struct gputap_census_launch *launch = &message.at[head->count++];
        *launch = entry->launch;
        launch->duration_ns = trails ? trail_duration(trails, entry->trail) : 0;
        if (launch->flags & GPUTAP_IS_COMPILED)
            launch->modules =
                stack_store_send(store, modules_of(store, entry->compiled, parameters));
        if (++sent == whole.count || head->count == COUNT_OF(message.at)) {
            message_flush(head);
            message.fixed.first = sent;
        }
    }
}
