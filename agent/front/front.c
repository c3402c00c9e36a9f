#include "agent/front/front.h"

#include "agent/base/captures.h"
#include "agent/base/graph_ids.h"
#include "agent/base/graph_shapes.h"
#include "agent/base/log.h"
#include "agent/front/contexts.h"
#include "agent/front/entries.h"
#include "agent/front/launch_path.h"
#include "agent/front/repoint.h"
#include "agent/front/state.h"
#include "agent/front/stopwatch.h"
#include "agent/front/streams.h"
#include "agent/front/wrappers.h"

/* A getter that was called just before it was wrapped has this long to return. */
#define UNSEEN_CALLS_NS (5 * NS_PER_MS)

/*
 * How long a capture or a call that is older than the front may stay unnoticed. The first is for a
 * few threads that have been seen to launch. The second is for many, which can keep the driver's
 * lock from each other, and for silent ones, which may be waiting for the GPU or for a processor.
 */
#define LAUNCHING_NS (150 * NS_PER_MS)
#define CONTENDED_NS (1 * NS_PER_S)

/* A program that has not launched for this long is taken to be neither starting nor capturing. */
#define SILENT_NS (30 * NS_PER_S)
#define UNCONTENDED_THREADS 4 /* the worker included */

#define RESCAN_NS (2 * NS_PER_S)

static struct {
    bool has_entries, is_supported, is_from_start;
    enum coverage coverage;
    uint64_t since_ns, covered_ns, late_finds;
} placement;

int front_init(struct launch_listener listener, void (*before_exit)(void))
{
    front.before_exit = before_exit;
    front.listener = listener;
    front.thread_offset = threads_add_part(
        (struct thread_part){sizeof(struct front_thread), .release = wrappers_release_thread});
    return stopwatches_init() ?: repoint_init();
}

/* Where a look-up's result was stored is not known, so the pass after one reads everything. */
static bool cover(enum coverage coverage, bool is_thorough)
{
    is_thorough |= atomic_exchange(&front.has_handed_out, false);
    if (!repoint_all(coverage, !is_thorough))
        return false;
    placement.covered_ns = now_ns();
    placement.coverage = coverage;
    return true;
}

/* While the front was away, handles may have been freed and given out again. */
static void forget_handles(void)
{
    forget_kernel_handles();
    stopwatches_drop_events(false);
    contexts_forget_all(false);
    graph_ids_forget_all();
    graph_shapes_forget_all();
    captures_forget_all();
    streams_forget_all();
}

int front_place(bool is_late)
{
    if (front.mode != FRONT_OFF) {
        /* A look-up hands out stubs for getters too, in case the program keeps them on the heap. */
        if (front.has_handed_out && placement.coverage == COVER_WORK &&
            now_ns() > placement.covered_ns + RESCAN_NS)
            cover(COVER_WORK, true);
        else
            repoint_new_objects(true);
        return 0;
    }
    if (!placement.has_entries)
        placement.is_supported = entries_init(&launch_wrappers);
    placement.has_entries = true;
    if (!placement.is_supported)
        return -ENOTSUP;
    if (!cover(COVER_WORK, true))
        return -EAGAIN;
    repoint_describe();
    forget_handles();
    front.has_seen_launch = front.has_stray = false;
    front.starting_since_ns = now_ns();
    front.mode = FRONT_COUNTING;
    placement.since_ns = now_ns();
    placement.is_from_start = !is_late;
    return 0;
}

/* From now on a context could end unseen, so the agent lets go of its events first. */
void front_retire(void)
{
    if (front.mode == FRONT_OFF)
        return;

    bool is_alone = contexts_begin_ending();
    stopwatches_drop_events(is_alone);
    contexts_forget_all(is_alone);
    front.mode = FRONT_OFF;
    agent.shortcut_epoch++;
    contexts_finish_ending(is_alone);
}

void front_remove(void)
{
    front_retire();
    if (placement.coverage >= COVER_WORK &&
        cover(front.visited_cupti && repoint_has_seen_triton() ? COVER_DLSYM : COVER_NONE, false))
        log_debug("the front is gone");
}

uint64_t front_age_ns(void)
{
    return placement.coverage >= COVER_WORK ? now_ns() - placement.since_ns : 0;
}

bool front_has_seen_launch(void)
{
    return front.has_seen_launch;
}

bool front_is_new(void)
{
    bool is_moving = front.has_seen_launch && !thread_at(UNCONTENDED_THREADS);

    return !placement.is_from_start && front_age_ns() <= (is_moving ? LAUNCHING_NS : CONTENDED_NS);
}

bool front_knows_captures(void)
{
    return placement.is_from_start ||
           (!front_is_new() && (front.has_seen_launch || front_age_ns() > SILENT_NS));
}

bool front_is_past_start_up(void)
{
    uint64_t since_ns = front.starting_since_ns;

    return !since_ns || now_ns() - since_ns > SILENT_NS;
}

bool front_widen(bool is_late)
{
    if (placement.coverage == COVER_ALL)
        return true;
    if (!cover(COVER_ALL, false))
        return false;
    if (is_late)
        sleep_ns(UNSEEN_CALLS_NS);
    return true;
}

void front_narrow(void)
{
    if (placement.coverage == COVER_ALL)
        cover(COVER_WORK, false);
}

bool front_find_missed(void)
{
    uint64_t before = placement.late_finds;

    cover(placement.coverage, true);
    placement.late_finds = repoint_late_finds();
    return placement.late_finds != before;
}

bool front_claim_cupti(void)
{
    front.is_cupti_ours = true;
    if (!front.has_other_tool)
        return true;
    front.is_cupti_ours = false;
    return false;
}

void front_note_cupti(void *library)
{
    front.visited_cupti = library;
}

void front_yield_cupti(void)
{
    front.is_cupti_ours = false;
}

bool front_has_other_tool(void)
{
    return front.has_other_tool;
}

void front_set_visited(bool is_visited)
{
    front.mode = is_visited ? FRONT_VISITED : FRONT_COUNTING;
    agent.shortcut_epoch++;
    placement.late_finds = repoint_late_finds();
}

bool front_has_stray(void)
{
    return front.has_stray;
}
