#include "collector/serve/relay.h"

#include <malloc.h>

#include "collector/serve/handover.h"

#define DEFAULT_SECONDS 300
#define HARVEST_NS (3 * NS_PER_S)
#define FRESH_NS (50 * NS_PER_MS) /* half an agent's tick */
#define REST_PER_HARVEST 10
#define SHORTEST_SEGMENT_NS NS_PER_S
#define CLEAN_CUT_PATIENCE_NS NS_PER_S
#define SHORTEST_HANDOVER_NS (1500 * NS_PER_MS)
#define LONGEST_HANDOVER_NS (60 * NS_PER_S)

void relay_init(struct relay *relay, struct roster *roster, struct store *store, double seconds)
{
    *relay = (struct relay){.roster = roster,
                            .store = store,
                            .rotate_ns = (uint64_t)((seconds ?: DEFAULT_SECONDS) * 1e9),
                            .current = segment_new(0, roster, store),
                            .ring_losses.value_size = sizeof(struct gputap_losses),
                            .ring_losses_before.value_size = sizeof(struct gputap_losses)};
    totals_init(&relay->totals);
}

static void take_event(void *context, const struct event *event)
{
    struct relay *relay = context;

    if (relay->previous)
        handover_route(relay->previous, relay->current, event);
    else
        segment_take_event(relay->current, event);
}

/* These are running totals, also of processes long gone, and a segment must get only its part. */
static void take_losses(void *context, uint32_t pid, const struct gputap_losses *losses)
{
    struct relay *relay = context;
    struct gputap_losses *before = table_get(&relay->ring_losses_before, &pid, sizeof pid);

    *(struct gputap_losses *)table_get(&relay->ring_losses, &pid, sizeof pid) = *losses;
    if (losses->events < before->events || losses->unreadable < before->unreadable)
        *before = (struct gputap_losses){0};

    struct gputap_losses part = {.events = losses->events - before->events,
                                 .kernels = losses->kernels - MIN(losses->kernels, before->kernels),
                                 .unreadable = losses->unreadable - before->unreadable};
    if (part.events || part.unreadable)
        segment_take_losses(relay->current, pid, &part);
}

struct listener relay_listener(struct relay *relay)
{
    return (struct listener){.event = take_event, .losses = take_losses, .context = relay};
}

static void retire(struct relay *relay, struct segment **place)
{
    struct segment *segment = *place;

    if (!segment)
        return;
    harvest(segment, &relay->totals); /* finishing frees the processes, and adds samples */
    segment_finish(segment);
    harvest(segment, &relay->totals);
    vec_each (window, &relay->windows)
        window_take(*window, segment);
    segment_free(segment);
    *place = NULL;
    malloc_trim(0);
}

static void rotate(struct relay *relay)
{
    retire(relay, &relay->previous);
    relay->previous = relay->current;
    relay->current = segment_new(relay->previous->serial + 1, relay->roster, relay->store);
    handover_begin(relay->previous, relay->current);

    table_free(&relay->ring_losses_before);
    relay->ring_losses_before = relay->ring_losses;
    relay->ring_losses = (struct table){.value_size = sizeof(struct gputap_losses)};
}

/* A segment that is too large ends at once, even if that cuts the last handover short. */
static bool is_time_to_rotate(const struct relay *relay, uint64_t age_ns)
{
    const struct segment *current = relay->current;

    if (age_ns < SHORTEST_SEGMENT_NS || current->recorder.is_closing)
        return false;
    if (segment_is_full(current))
        return true;
    if (store_is_large(relay->store, &current->stored))
        return age_ns > SHORTEST_HANDOVER_NS;
    return !relay->previous && age_ns >= relay->rotate_ns &&
           (handover_is_clean(current) || age_ns >= relay->rotate_ns + CLEAN_CUT_PATIENCE_NS);
}

void relay_tend(struct relay *relay)
{
    struct recorder *recorder = &relay->current->recorder;

    recorder_tend(recorder);

    uint64_t age_ns = recorder->now - recorder->started_ns;
    if (recorder->now > relay->current->harvested_ns + HARVEST_NS)
        relay_harvest(relay);
    if (relay->previous) {
        recorder_tend(&relay->previous->recorder);
        if (age_ns > LONGEST_HANDOVER_NS ||
            (age_ns > SHORTEST_HANDOVER_NS && handover_is_over(relay->previous)))
            retire(relay, &relay->previous);
    }
    if (is_time_to_rotate(relay, age_ns))
        rotate(relay);
}

/* Clients decide how often this is called, and must not be able to starve collection. */
void relay_harvest(struct relay *relay)
{
    if (!relay->current || now_ns() < relay->fresh_until_ns)
        return;

    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (relay->previous)
        harvest(relay->previous, &relay->totals);
    harvest(relay->current, &relay->totals);

    uint64_t work_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    relay->fresh_until_ns = now_ns() + MAX(FRESH_NS, REST_PER_HARVEST * work_ns);
}

void relay_open_window(struct relay *relay, struct window *window, bool by_process)
{
    window_begin(window, by_process, &relay->totals);
    if (relay->previous)
        window_mark(window, relay->previous);
    window_mark(window, relay->current);
    vec_push(&relay->windows, window);
}

void relay_close_window(struct relay *relay, struct window *window)
{
    size_t kept = 0;

    if (relay->previous)
        window_take(window, relay->previous);
    if (relay->current)
        window_take(window, relay->current);
    window_end(window, &relay->totals);
    relay->dropped_paths += window->dropped_paths;
    vec_each (open, &relay->windows)
        if (*open != window)
            relay->windows.at[kept++] = *open;
    relay->windows.count = kept;
}

bool relay_wind_down(struct relay *relay)
{
    return recorder_wind_down(&relay->current->recorder) &&
           !relay->current->recorder.stacks.symbolizer.queries.count &&
           (!relay->previous || handover_is_over(relay->previous));
}

void relay_finish(struct relay *relay)
{
    retire(relay, &relay->previous);
    retire(relay, &relay->current);
}

void relay_free(struct relay *relay)
{
    relay_finish(relay);
    totals_free(&relay->totals);
    vec_free(&relay->windows);
    table_free(&relay->ring_losses);
    table_free(&relay->ring_losses_before);
}
