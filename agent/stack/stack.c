#include "agent/stack/stack.h"

#include <pthread.h>
#include <string.h>

#include "agent/base/memory.h"
#include "agent/stack/autograd.h"
#include "agent/stack/cpython.h"
#include "agent/stack/nccl.h"
#include "common/base.h"

void stack_init(void)
{
    unwind_init();
    python_init();
    modules_init();
    autograd_refresh();
}

void stack_refresh(void)
{
    autograd_refresh();
}

void stack_walker_reset(struct stack_walker *walker)
{
    unwinder_reset(&walker->unwinder);
    python_reset(&walker->frames.python);
    walker->has_autograd_name = autograd_has_thread_name();
    walker->waiter.pass = -1;
}

/* The waiter's frames get at most two thirds of the room, and else only their marker is kept. */
static size_t waiter_size(const struct waiter *waiter, size_t room)
{
    if (waiter->size <= room / 3 * 2)
        return waiter->size;
    return room >= sizeof(struct gputap_frame) ? sizeof(struct gputap_frame) : 0;
}

/*
 * Each thread numbers the nodes that it makes. A nested pass on one of the engine's threads runs
 * nodes that were made there, whose numbers would be mistaken for those of the forward thread.
 */
static void note_autograd(struct stack_walker *walker, struct engine_frames engine)
{
    const struct frames *frames = &walker->frames;
    uint64_t *sequence = &walker->autograd.sequence;

    *sequence = 0;
    walker->autograd.is_backward = engine.is_engine_thread || engine.inside_node ||
                                   frames_backward_caller(frames) != NO_MARKER;
    if (walker->autograd.is_backward)
        walker->autograd.is_known = engine.inside_node &&
                                    !(engine.is_engine_thread && engine.is_nested) &&
                                    autograd_running_node(sequence);
    else
        walker->autograd.is_known =
            (engine.has_pytorch || frames->python.count) && autograd_newest_node(sequence);
}

size_t stack_capture_with(struct stack_walker *walker, const struct collective *collective,
                          char *out, size_t room)
{
    struct frames *frames = &walker->frames;
    size_t natives = unwind(&walker->unwinder, frames->native, MAX_NATIVE_FRAMES), tail = 0;
    struct engine_frames engine = autograd_classify(frames->native, natives);

    engine.is_engine_thread |= walker->has_autograd_name;
    if (engine.is_engine_thread) {
        waiter_find(&walker->waiter, frames, pthread_self(),
                    engine.inside_node ? autograd_running_pass() : -1);
        tail = waiter_size(&walker->waiter, room);
    }
    frames->native_count = natives;
    python_walk(&frames->python, walker->unwinder.stack_bottom, walker->unwinder.stack_top);
    note_autograd(walker, engine);

    struct frames_plan plan = {0, engine.is_engine_thread, engine.inside_node, collective};
    char *end = frames_put(frames, plan, out, room - tail);
    return (size_t)((char *)mempcpy(end, walker->waiter.bytes, tail) - out);
}

size_t stack_capture(struct stack_walker *walker, char *out, size_t room)
{
    struct collective collective;

    return stack_capture_with(walker, nccl_find_collective(&collective) ? &collective : NULL, out,
                              room);
}

/* A stack pointer outside the thread's stack is a fibre's, whose end is not known. */
static struct stack_copy copy_stack(struct stack_walker *walker, const struct stack_owner *owner,
                                    uintptr_t sp)
{
    uintptr_t top = owner->stack_top;
    size_t size = sizeof walker->copied_stack;

    if (sp >= owner->stack_bottom && sp < top)
        size = MIN(size, top - sp);
    return (struct stack_copy){sp, peek(walker->copied_stack, (const void *)sp, size) / sizeof sp,
                               walker->copied_stack};
}

/* Native frames are kept only if the thread has not run from before its Python frames were read. */
static size_t walk_other(struct stack_walker *walker, const struct stack_owner *owner)
{
    struct frames *frames = &walker->frames;
    uintptr_t thread = python_find_thread(owner->handle, owner->python_thread);
    struct blocked_at before, after;
    bool is_blocked = stack_owner_is_blocked_at(owner, &before);

    python_walk_other(&frames->other, &frames->python, thread);
    if (!is_blocked)
        return 0;

    struct stack_copy copy = copy_stack(walker, owner, before.sp);
    if (!stack_owner_is_blocked_at(owner, &after) || memcmp(&before, &after, sizeof before) != 0)
        return 0;
    return unwind_copy(&walker->unwinder, &copy, before.pc, frames->native, MAX_NATIVE_FRAMES);
}

size_t stack_capture_other(struct stack_walker *walker, const struct stack_owner *owner, char *out,
                           size_t room)
{
    struct frames *frames = &walker->frames;
    uintptr_t handle = owner->handle;

    if (!stack_owner_is_alive(owner) || room < sizeof(struct gputap_frame))
        return 0;
    frames->native_count = walk_other(walker, owner);

    struct engine_frames engine = autograd_classify(frames->native, frames->native_count);
    bool is_engine_thread = engine.is_engine_thread || owner->is_autograd;
    bool is_in_node = engine.inside_node || frames->python.count;
    char *end =
        frames_put(frames, (struct frames_plan){handle, is_engine_thread, engine.inside_node, NULL},
                   out, room - sizeof(struct gputap_frame));

    if (!is_engine_thread)
        return (size_t)(end - out);

    /* Between passes the engine's threads are idle, and then get no marker. */
    waiter_find(&walker->waiter, frames, handle, -1);
    if (walker->waiter.count || is_in_node)
        end = mempcpy(end, walker->waiter.bytes,
                      waiter_size(&walker->waiter, (size_t)(out + room - end)));
    return (size_t)(end - out);
}
