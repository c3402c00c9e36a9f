#include "agent/sources/dispatch.h"

#include "agent/base/driver.h"
#include "agent/output/names.h"
#include "common/base.h"

static struct source *first_of(const struct source_set *set, unsigned sources)
{
    return set->at[__builtin_ctz(sources)];
}

static void begin_launch(void *context, struct thread *thread, const struct launch *launch)
{
    struct source_set *set = context;
    struct launching_thread *own = launching(&set->context, thread);

    own->told = atomic_load_explicit(&set->started, memory_order_acquire) & set->told_of_launches;
    if (!own->told)
        return;
    sites_catch_up(&own->sites, &thread->shortcut);
    own->site = launch->kind == GRAPH ? site_of_graph_handle(&own->sites, launch->handle)
                                      : site_foreseen(&own->sites, launch)
                                            ?: site_of_kernel(&own->sites, launch, own->scratch);
    if (launch->is_dependent || own->sites.has_dependents)
        site_note_order(&own->sites, own->site, launch);
    for (unsigned rest = own->told; rest; rest &= rest - 1) {
        struct source *source = first_of(set, rest);

        if (source->type->begin_launch)
            source->type->begin_launch(source, thread, launch);
    }
    own->called_ns = own->told & set->need_launch_times ? clock_ns(CLOCK_REALTIME) : 0;
}

static void end_launch(void *context, struct thread *thread, const struct launch *launch,
                       bool has_run)
{
    struct source_set *set = context;
    struct launching_thread *own = launching(&set->context, thread);

    if (!own->told)
        return;
    own->returned_ns = own->called_ns ? clock_ns(CLOCK_REALTIME) : 0;
    if (has_run && launch->kind == GRAPH)
        own->site = site_of_graph(&own->sites, launch->handle, launch->graph_id);
    if (has_run) {
        site_count_launch(&own->sites, own->site, launch->kind);
        history_add_in(&thread->history, own->site, launch->stream ?: DRIVER_LEGACY_STREAM);
        own->trail = trail_extend(&own->trail_sites, own->site->key.id);
    }
    for (unsigned rest = own->told; rest; rest &= rest - 1) {
        struct source *source = first_of(set, rest);

        if (source->type->end_launch)
            source->type->end_launch(source, thread, launch, has_run);
    }
}

static void on_watched(void *context, struct thread *thread)
{
    struct source_set *set = context;
    struct launching_thread *own = launching(&set->context, thread);

    own->site = (struct site *)thread->shortcut.last;
    own->trail = trail_extend(&own->trail_sites, own->site->key.id);
    for (unsigned rest = set->started & set->told_of_watched; rest; rest &= rest - 1)
        first_of(set, rest)->type->on_watched(first_of(set, rest), thread);
}

static void on_capture(void *context, struct thread *thread, const struct launch *launch)
{
    struct source_set *set = context;

    for (struct source **source = set->at; source < set->at + SOURCES; source++)
        if ((*source)->type->on_capture)
            (*source)->type->on_capture(*source, thread, launch);
}

static void on_instantiate(void *context, const void *graph, const void *executable)
{
    struct source_set *set = context;

    for (struct source **source = set->at; source < set->at + SOURCES; source++)
        if ((*source)->type->on_instantiate)
            (*source)->type->on_instantiate(*source, graph, executable);
}

static void on_memory(void *context, struct thread *thread, const struct memory_call *call)
{
    struct source_set *set = context;
    int saved_errno = errno;

    for (unsigned rest = set->started & set->told_of_memory; rest; rest &= rest - 1)
        first_of(set, rest)->type->on_memory(first_of(set, rest), thread, call);
    errno = saved_errno;
}

static void on_call(void *context, struct thread *thread, const struct host_call *call)
{
    struct source_set *set = context;

    for (unsigned rest = set->started; rest; rest &= rest - 1) {
        struct source *source = first_of(set, rest);

        if (source->type->on_call)
            source->type->on_call(source, thread, call);
    }
}

static void on_resource(void *context, uint32_t id, const struct cupti_resource *resource)
{
    struct source_set *set = context;

    for (struct source **source = set->at; source < set->at + SOURCES; source++)
        if ((*source)->type->on_resource)
            (*source)->type->on_resource(*source, id, resource);
}

static void on_records(void *context, const struct record_batch *batch)
{
    struct source_set *set = context;

    names_begin_batch(now_ns());
    for (struct source **source = set->at; source < set->at + SOURCES; source++)
        if ((*source)->type->on_records)
            (*source)->type->on_records(*source, batch);
}

static bool awaits_records(void *context)
{
    struct source_set *set = context;

    for (struct source **source = set->at; source < set->at + SOURCES; source++)
        if ((*source)->type->awaits_records && (*source)->type->awaits_records(*source))
            return true;
    return false;
}

struct cupti_listener dispatch_listener(struct source_set *set)
{
    return (struct cupti_listener){
        set,
        {set, begin_launch, end_launch, on_capture, on_instantiate, on_watched, on_memory},
        on_call,
        on_resource,
        on_records,
        awaits_records};
}
