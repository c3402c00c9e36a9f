#include "agent/front/wrappers.h"

#include <string.h>

#include "agent/base/barrier.h"
#include "agent/base/captures.h"
#include "agent/base/driver.h"
#include "agent/base/graph_ids.h"
#include "agent/base/graph_shapes.h"
#include "agent/front/allocations.h"
#include "agent/front/contexts.h"
#include "agent/front/entries.h"
#include "agent/front/repoint.h"
#include "agent/front/state.h"
#include "agent/front/stopwatch.h"
#include "agent/front/streams.h"
#include "agent/front/waits.h"

#define GRAPH_LOCK_PATIENCE_NS (1 * NS_PER_S)
#define OTHER_TOOL_PATIENCE_NS (5 * NS_PER_S)

#define CALL_REAL(entry) not_a_tail_call(((int (*)(CALL_PARAMETERS))(entry)->real)(CALL_ARGUMENTS))

enum {
    READ_PARAMETERS = 9 /* no role looks further than a launch's stream */
};

struct front front = {.graph_lock = PTHREAD_MUTEX_INITIALIZER};

/* One wrapped call, from before the driver's function until after it. */
struct call {
    const struct entry *entry;
    struct thread *thread;
    struct front_thread *own;
    bool has_context_lock;
};

/* False for a call that the driver will refuse. */
static inline bool read_launch(struct front_thread *own, const struct entry *entry,
                               const uintptr_t parameters[static READ_PARAMETERS])
{
    const struct driver_launch_config *config = (const void *)parameters[0];
    struct launch *launch = &own->launch;

    *launch = (struct launch){.cbid = entry->cbid, .is_from_front = true};
    if (entry->layout == LAYOUT_KERNEL) {
        own->geometry = (struct cupti_geometry){
            {(__u32)parameters[1], (__u32)parameters[2], (__u32)parameters[3]},
            {(__u32)parameters[4], (__u32)parameters[5], (__u32)parameters[6]},
            (__u32)parameters[7]};
        launch->geometry = &own->geometry;
        launch->handle = (const void *)parameters[0];
        launch->stream = stream_of(entry, parameters[8]);
    } else if (entry->layout == LAYOUT_KERNEL_EX) {
        if (!config)
            return false;
        launch->geometry = &config->geometry;
        launch->handle = (const void *)parameters[1];
        launch->stream = stream_of(entry, (uintptr_t)config->stream);
        launch->is_dependent = is_dependent_launch(config);
    } else if (entry->layout == LAYOUT_GRAPH) {
        launch->kind = GRAPH;
        launch->handle = (const void *)parameters[0];
        launch->stream = stream_of(entry, parameters[1]);
    }
    return true;
}

RARE static bool ask_if_captured(const struct call *call, void *stream, void **known)
{
    struct front_thread *own = call->own;
    unsigned epoch = captures.epoch;
    int status = 0, saved_errno = errno;

    if (own->epoch != epoch)
        memset(own->uncaptured, 0, sizeof own->uncaptured);
    own->epoch = epoch;

    int result = driver.StreamIsCapturing(stream, &status);
    if (!result)
        captures_observe(call->thread, stream, status);
    if (!result && !status && contexts_hold()) {
        void *context = contexts_note_current();

        contexts_note_launch(context);
        streams_note(context, stream);
        contexts_release();
        /* While a capture is open, any stream can join it by waiting for an event. */
        *known = captures.open ? NULL : stream;
        SET_RELAXED(front.has_seen_launch, true);
        SET_RELAXED(front.starting_since_ns, 0);
    }
    errno = saved_errno;
    return status;
}

static inline bool is_captured(const struct call *call, void *stream)
{
    struct front_thread *own = call->own;
    void **known = &own->uncaptured[(uintptr_t)stream * 0x9e3779b97f4a7c15U >> 62];

    if (!stream || (*known == stream && own->epoch == RELAXED(captures.epoch)))
        return false;
    return ask_if_captured(call, stream, known);
}

RARE static void lock_graphs(struct front_thread *own)
{
    struct timespec until = to_timespec(clock_ns(CLOCK_REALTIME) + GRAPH_LOCK_PATIENCE_NS);

    own->has_graph_lock = pthread_mutex_timedlock(&front.graph_lock, &until) == 0;
}

static inline void before_launch(const struct call *call, enum front_mode mode,
                                 const uintptr_t parameters[static READ_PARAMETERS])
{
    struct front_thread *own = call->own;

    if (!read_launch(own, call->entry, parameters))
        return;

    bool is_node = is_captured(call, own->launch.stream);
    own->is_in_capture = is_node && own->launch.kind == EAGER;
    if (mode == FRONT_VISITED && (is_node || own->launch.kind == GRAPH)) {
        lock_graphs(own);
    } else if (mode == FRONT_COUNTING && !is_node) {
        int saved_errno = *call->thread->error_number;

        own->is_in_launch = true;
        front.listener.begin(front.listener.context, call->thread, &own->launch);
        *call->thread->error_number = saved_errno;
    }
}

static inline void end_launch(struct thread *thread, struct front_thread *own, bool has_run)
{
    int saved_errno = *thread->error_number;

    if (has_run && own->launch.kind == GRAPH)
        own->launch.graph_id = graph_id_of(own->launch.handle);
    front.listener.end(front.listener.context, thread, &own->launch, has_run);
    own->is_in_launch = false;
    *thread->error_number = saved_errno;
}

/* Releasing a primary context may or may not end it, so the agent lets go of all that it has. */
static void before_context_ends(struct call *call)
{
    int saved_errno = errno;

    call->has_context_lock = contexts_begin_ending();
    stopwatches_drop_events(call->has_context_lock);
    contexts_forget_all(call->has_context_lock);
    streams_forget_all();
    captures.epoch++; /* so that each stream's next launch notes its context again */
    forget_kernel_handles();
    errno = saved_errno;
}

static void before_other(struct call *call, enum front_mode mode, const uintptr_t *parameters)
{
    const struct entry *entry = call->entry;
    uintptr_t first = parameters[0];
    bool makes_graph = entry->is_graph_call || entry->role == ROLE_BEGIN_CAPTURE ||
                       entry->role == ROLE_END_CAPTURE ||
                       (call->thread->captures && entry->role == ROLE_PLAIN);

    if (mode == FRONT_VISITED && makes_graph)
        lock_graphs(call->own);
    if (entry->role == ROLE_DESTROY_GRAPH)
        graph_id_forget((const void *)first);
    else if (entry->role == ROLE_END_CONTEXT)
        before_context_ends(call);
    else if (entry->role == ROLE_BEGIN_CAPTURE)
        streams_before_capture();
    else if (entry->role == ROLE_DESTROY_STREAM)
        streams_before_destroy((const void *)first);
    if (entry->allocation)
        allocation_begin(call->thread, entry->allocation, parameters);
    if (entry->is_transfer)
        SET_RELAXED(call->thread->transfers, RELAXED(call->thread->transfers) + 1);
    if (entry->awaited)
        wait_begin(call->thread, &call->own->before_wait);
    if (entry->is_wait) {
        SET_RELAXED(call->thread->waits, RELAXED(call->thread->waits) + 1);
        SET_RELAXED(call->thread->is_waiting, true);
    }
}

static void *hand_out(void *function)
{
    const struct entry *entry = function ? entry_at(function) : NULL;

    if (!entry || front.mode == FRONT_OFF)
        return function;
    front.has_handed_out = true;
    return (void *)stub_of(entry);
}

RARE static void tell_of_capture(const struct call *call)
{
    int saved_errno = errno;

    front.listener.on_capture(front.listener.context, call->thread, &call->own->launch);
    errno = saved_errno;
}

static void after_other(const struct call *call, const uintptr_t *parameters, int result)
{
    const struct entry *entry = call->entry;
    struct thread *thread = call->thread;
    uintptr_t first = parameters[0], second = parameters[1];

    SET_RELAXED(thread->is_waiting, false);
    if (entry->awaited && !result)
        wait_end(thread, &call->own->before_wait,
                 entry->awaited == AWAITS_CONTEXT
                     ? NULL
                     : stream_of(entry, entry->awaited == AWAITS_STREAM ? first : 0));
    if (entry->allocation)
        allocation_end(thread, entry->allocation, parameters, result);
    switch (entry->role) {
    case ROLE_LAUNCH:
        if (call->own->is_in_capture && !result)
            tell_of_capture(call);
        call->own->is_in_capture = false;
        break;
    case ROLE_SYNCHRONIZE:
        barrier_note_sync();
        break;
    case ROLE_BEGIN_CAPTURE:
        captures_after_begin(thread, (const void *)first, result);
        break;
    case ROLE_END_CAPTURE:
        captures_after_end(thread, (const void *)first, result);
        break;
    case ROLE_DESTROY_STREAM:
        if (captures.open && !result)
            captures_remove(thread, (const void *)first);
        break;
    case ROLE_INSTANTIATE_GRAPH:
        if (result)
            break;
        graph_shape_note(*(void **)first, (void *)second);
        front.listener.on_instantiate(front.listener.context, (void *)second, *(void **)first);
        break;
    case ROLE_UPDATE_GRAPH:
        if (result)
            break;
        graph_id_follow_update((const void *)first, (void *)second);
        front.listener.on_instantiate(front.listener.context, (void *)second, (void *)first);
        break;
    case ROLE_UNLOAD_CODE:
        agent.has_unloaded_code = true;
        forget_kernel_handles();
        break;
    case ROLE_END_CONTEXT:
        front.starting_since_ns = now_ns();
        captures.epoch++;
        contexts_finish_ending(call->has_context_lock);
        break;
    case ROLE_LOOK_UP:
        if (!result && second)
            *(void **)second = hand_out(*(void **)second);
        break;
    default:
        break;
    }
}

/* The worker sees the flag and ends its visit, so that the tool finds CUPTI free. */
RARE static void make_way_for_tool(void)
{
    int saved_errno = errno;

    front.has_other_tool = true;
    for (uint64_t deadline = now_ns() + OTHER_TOOL_PATIENCE_NS;
         front.is_cupti_ours && now_ns() < deadline;)
        sleep_ns(NS_PER_MS);
    errno = saved_errno;
}

/* NULL for a call that is only passed on. */
static inline struct thread *caller_to_watch(const struct entry *entry)
{
    if (atomic_load_explicit(&front.mode, memory_order_acquire) == FRONT_OFF ||
        RELAXED(agent.forked))
        return NULL;
    if (entry->role == ROLE_EXIT) {
        front.before_exit();
        return NULL;
    }

    struct thread *thread = thread_self();
    if (thread && (thread->is_in_front || thread->is_worker))
        return NULL;
    if (entry->role == ROLE_OTHER_TOOL) {
        make_way_for_tool();
        return NULL;
    }
    if (!thread) {
        front.has_stray = true;
        counter_add(GPUTAP_THREADS_FULL,
                    entry->role == ROLE_LAUNCH && front.mode == FRONT_COUNTING);
    }
    return thread;
}

static inline void leave(struct thread *thread, struct front_thread *own)
{
    if (own->has_graph_lock) {
        own->has_graph_lock = false;
        pthread_mutex_unlock(&front.graph_lock);
    }
    thread->is_in_front = false;
    barrier_leave(thread);
}

/*
 * A shortcut that the listener has offered holds until the epoch changes. That was read before the
 * barrier, the mode and the captures were, so it covers those too.
 */
static inline void accept_shortcut(struct shortcut *shortcut, const struct launch *launch,
                                   unsigned epoch)
{
    shortcut->epoch = epoch;
    shortcut->stream = launch->stream;
    if (RELAXED(barrier.level) != BARRIER_OPEN || RELAXED(captures.open) || barrier.needs_fence)
        shortcut->launches_left = 0;
}

int wrap_fully(CALL_PARAMETERS, const struct entry *entry)
{
    unsigned epoch = agent.shortcut_epoch;
    struct thread *thread = caller_to_watch(entry);
    if (!thread)
        return CALL_REAL(entry);

    struct call call = {entry, thread, thread_part(thread, front.thread_offset), false};
    thread->is_in_front = true;
    if (entry->role == ROLE_BEGIN_CAPTURE)
        barrier_enter_capture(thread, (const void *)a0);
    else
        barrier_enter(thread);

    /* The mode changes behind the barrier, so it is read again. */
    enum front_mode mode = atomic_load_explicit(&front.mode, memory_order_acquire);
    const uintptr_t parameters[READ_PARAMETERS] = {a0, a1, a2, a3, a4, a5, a6, a7, a8};
    if (entry->role == ROLE_LAUNCH)
        before_launch(&call, mode, parameters);
    else
        before_other(&call, mode, parameters);

    int result = CALL_REAL(entry);
    if (call.own->is_in_launch) {
        thread->shortcut.launches_left = 0;
        end_launch(thread, call.own, result == DRIVER_OK);
        accept_shortcut(&thread->shortcut, &call.own->launch, epoch);
    } else {
        after_other(&call, parameters, result);
    }
    leave(thread, call.own);
    return result;
}

/* Where the stubs jump to. The bits of `stub` are the entry's number. */
int wrap_call(CALL_PARAMETERS, double stub);

int wrap_call(CALL_PARAMETERS, double stub)
{
    size_t number;

    memcpy(&number, &stub, sizeof number);
    (void)__atomic_load_n(&entries[number].role, __ATOMIC_ACQUIRE);
    return not_a_tail_call(wrap_fully(CALL_ARGUMENTS, &entries[number]));
}

static uint32_t cupti_version_of(void *library)
{
    int (*get_version)(uint32_t *) = real_dlsym(library, "cuptiGetVersion");
    uint32_t version = 0;

    return get_version && !get_version(&version) ? version : UINT32_MAX;
}

/*
 * Once one copy of CUPTI has started, an older copy refuses to, even after cuptiFinalize. So a tool
 * that brings its own, as Proton does, gets the functions of the copy that has visited.
 */
static void *library_to_search(void *handle, const char *name)
{
    void *visited = front.visited_cupti;

    if (!visited || handle == visited || strncmp(name, "cupti", strlen("cupti")) != 0 ||
        cupti_version_of(handle) > cupti_version_of(visited) || !real_dlsym(visited, name))
        return handle;
    return visited;
}

/* A program looks into a library that it has just loaded before it calls it. */
void *wrap_dlsym(void *handle, const char *name)
{
    if (agent.forked)
        return real_dlsym(handle, name);
    repoint_new_objects(false);
    return hand_out(real_dlsym(library_to_search(handle, name), name));
}

void wrappers_release_thread(void *unused, struct thread *thread)
{
    struct front_thread *own = thread_part(thread, front.thread_offset);

    (void)unused;
    if (own->is_in_launch)
        end_launch(thread, own, false);
    leave(thread, own);
}
