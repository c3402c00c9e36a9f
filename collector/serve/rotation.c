#include "collector/serve/rotation.h"

#include <malloc.h>

#include "collector/recorder/migration.h"

#define DEFAULT_SECONDS 300
#define AGGREGATION_NS (3 * NS_PER_S)
#define FRESH_NS (50 * NS_PER_MS) /* half an agent's tick */
#define REST_PER_AGGREGATION 10
#define SHORTEST_SEGMENT_NS NS_PER_S
#define CLEAN_CUT_PATIENCE_NS NS_PER_S
#define SHORTEST_MIGRATION_NS (1500 * NS_PER_MS)
#define LONGEST_MIGRATION_NS (60 * NS_PER_S)

enum {
    TAIL_BYTES = 32 << 20,
    TAIL_BYTES_BESIDE_STORE = 4 << 20, /* the store has whatever does not fit */
};

void rotation_init(struct rotation *rotation, struct registry *registry, struct store *store,
                   double seconds)
{
    *rotation =
        (struct rotation){.registry = registry,
                          .store = store,
                          .rotate_ns = (uint64_t)((seconds ?: DEFAULT_SECONDS) * 1e9),
                          .tail.most_bytes = store->path ? TAIL_BYTES_BESIDE_STORE : TAIL_BYTES,
                          .ring_losses.value_size = sizeof(struct gputap_losses),
                          .ring_losses_before.value_size = sizeof(struct gputap_losses)};
    rotation->current = segment_new(0, registry, store, &rotation->tail);
    totals_init(&rotation->totals);
}

static void take_event(void *context, const struct event *event)
{
    struct rotation *rotation = context;

    segment_take_event(rotation->current, rotation->previous, event);
}

static bool have_restarted(const struct gputap_losses *losses, const struct gputap_losses *before)
{
    return losses->events < before->events || losses->unreadable < before->unreadable;
}

struct gputap_losses losses_since(const struct gputap_losses *losses,
                                  const struct gputap_losses *before)
{
    if (have_restarted(losses, before))
        return *losses;
    return (struct gputap_losses){.events = losses->events - before->events,
                                  .kernels =
                                      losses->kernels - MIN(losses->kernels, before->kernels),
                                  .unreadable = losses->unreadable - before->unreadable};
}

/* Losses are running totals, also of processes long gone, and a segment must get only its part. */
static void take_losses(void *context, uint32_t pid, const struct gputap_losses *losses)
{
    struct rotation *rotation = context;
    struct gputap_losses *before = table_get(&rotation->ring_losses_before, &pid, sizeof pid);

    *(struct gputap_losses *)table_get(&rotation->ring_losses, &pid, sizeof pid) = *losses;
    if (have_restarted(losses, before))
        *before = (struct gputap_losses){0};

    struct gputap_losses part = losses_since(losses, before);
    if (part.events || part.unreadable)
        segment_take_losses(rotation->current, pid, &part);
}

struct listener rotation_listener(struct rotation *rotation)
{
    return (struct listener){.event = take_event, .losses = take_losses, .context = rotation};
}

static void retire(struct rotation *rotation, struct segment **place)
{
    struct segment *segment = *place;

    if (!segment)
        return;
    aggregate(segment, &rotation->totals); /* finishing frees the processes, and adds samples */
    segment_finish(segment);
    aggregate(segment, &rotation->totals);
    vec_each (delta, &rotation->deltas)
        delta_take(*delta, segment);
    segment_free(segment);
    *place = NULL;
    malloc_trim(0);
}

static void rotate(struct rotation *rotation)
{
    retire(rotation, &rotation->previous);
    rotation->previous = rotation->current;
    rotation->current = segment_new(rotation->previous->serial + 1, rotation->registry,
                                    rotation->store, &rotation->tail);
    segment_inherit(rotation->current, rotation->previous);

    table_free(&rotation->ring_losses_before);
    rotation->ring_losses_before = rotation->ring_losses;
    rotation->ring_losses = (struct table){.value_size = sizeof(struct gputap_losses)};
}

/* A segment that is too large ends at once, even if that cuts the last migration short. */
static bool is_time_to_rotate(const struct rotation *rotation, uint64_t age_ns)
{
    const struct segment *current = rotation->current;

    if (age_ns < SHORTEST_SEGMENT_NS || recorder_progress(current->recorder).is_stopping)
        return false;
    if (segment_is_full(current))
        return true;
    if (store_needs_next_file(rotation->store, &current->stored))
        return age_ns > SHORTEST_MIGRATION_NS;
    return !rotation->previous && age_ns >= rotation->rotate_ns &&
           (migration_can_begin(current->recorder) ||
            age_ns >= rotation->rotate_ns + CLEAN_CUT_PATIENCE_NS);
}

void rotation_poll(struct rotation *rotation)
{
    segment_follow_ranks(rotation->current);
    recorder_poll(rotation->current->recorder);

    struct recorder_progress progress = recorder_progress(rotation->current->recorder);
    uint64_t age_ns = progress.polled_ns - progress.started_ns;
    if (progress.polled_ns > rotation->current->aggregated_ns + AGGREGATION_NS)
        rotation_aggregate(rotation);
    if (rotation->previous) {
        recorder_poll(rotation->previous->recorder);
        if (age_ns > LONGEST_MIGRATION_NS ||
            (age_ns > SHORTEST_MIGRATION_NS && migration_is_over(rotation->previous->recorder)))
            retire(rotation, &rotation->previous);
    }
    store_poll(rotation->store, &rotation->current->stored);
    if (is_time_to_rotate(rotation, age_ns))
        rotate(rotation);
}

/* Clients decide how often aggregation runs, and must not be able to starve collection. */
void rotation_aggregate(struct rotation *rotation)
{
    if (!rotation->current || now_ns() < rotation->fresh_until_ns)
        return;

    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (rotation->previous)
        aggregate(rotation->previous, &rotation->totals);
    aggregate(rotation->current, &rotation->totals);

    uint64_t work_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    rotation->fresh_until_ns = now_ns() + MAX(FRESH_NS, REST_PER_AGGREGATION * work_ns);
}

void rotation_open_delta(struct rotation *rotation, struct delta *delta, bool by_process)
{
    delta_begin(delta, by_process, &rotation->totals);
    if (rotation->previous)
        delta_set_baseline(delta, rotation->previous);
    delta_set_baseline(delta, rotation->current);
    vec_push(&rotation->deltas, delta);
}

void rotation_close_delta(struct rotation *rotation, struct delta *delta)
{
    size_t kept = 0;

    if (rotation->previous)
        delta_take(delta, rotation->previous);
    if (rotation->current)
        delta_take(delta, rotation->current);
    delta_end(delta, &rotation->totals);
    rotation->dropped_paths += delta->dropped_paths;
    vec_each (open, &rotation->deltas)
        if (*open != delta)
            rotation->deltas.at[kept++] = *open;
    rotation->deltas.count = kept;
}

bool rotation_awaits_symbols(const struct rotation *rotation)
{
    return recorder_progress(rotation->current->recorder).awaits_symbols;
}

bool rotation_wind_down(struct rotation *rotation)
{
    return recorder_wind_down(rotation->current->recorder) && !rotation_awaits_symbols(rotation) &&
           (!rotation->previous || migration_is_over(rotation->previous->recorder));
}

void rotation_finish(struct rotation *rotation)
{
    retire(rotation, &rotation->previous);
    retire(rotation, &rotation->current);
}

void rotation_free(struct rotation *rotation)
{
    rotation_finish(rotation);
    totals_free(&rotation->totals);
    tail_free(&rotation->tail);
    vec_free(&rotation->deltas);
    table_free(&rotation->ring_losses);
    table_free(&rotation->ring_losses_before);
}
