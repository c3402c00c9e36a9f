#include "agent/stack/stack.h"

#include <gputap/messages.h>
#include <string.h>

#include "agent/stack/ranges.h"
#include "common/base.h"

enum {
    ROOM_FOR_RANGES = (NVTX_MAX_DEPTH + 1) * (sizeof(struct gputap_frame) + NVTX_NAME_MAX),
    LONGEST_FRAME = sizeof(struct gputap_frame) + sizeof(uint32_t) + 2 * PYTHON_TEXT_MAX + 1,
};

void stack_init(void)
{
    unwind_init();
    python_init();
}

void stack_walker_reset(struct stack_walker *walker)
{
    unwinder_reset(&walker->unwinder);
    python_reset(&walker->python);
}

/* Puts the header before `size` bytes that are already in place, and returns their end. */
static char *seal_frame(char *at, enum gputap_frame_kind kind, size_t size)
{
    struct gputap_frame header = {(__u16)kind, (__u16)size};
    return (char *)mempcpy(at, &header, sizeof header) + size;
}

static char *put_frame(char *at, enum gputap_frame_kind kind, const void *bytes, size_t size)
{
    memcpy(at + sizeof(struct gputap_frame), bytes, size);
    return seal_frame(at, kind, size);
}

static char *put_python_frame(char *at, struct python_stack *stack,
                              const struct python_frame *frame)
{
    char *start = at + sizeof(struct gputap_frame);
    uint32_t line = python_line(stack, frame);
    char *end = mempcpy(start, &line, sizeof line);

    end = python_put_function(end, frame);
    *end++ = '\0';
    end = python_put_file(end, frame);
    return seal_frame(at, GPUTAP_FRAME_PYTHON, (size_t)(end - start));
}

size_t stack_capture(struct stack_walker *walker, char *out, size_t room)
{
    size_t natives = unwind(&walker->unwinder, walker->native, MAX_NATIVE_FRAMES);
    const struct native_frame *native = walker->native, *last_native = native + natives;
    const char *limit = out + room - ROOM_FOR_RANGES - LONGEST_FRAME, *range;
    char *at = out;

    python_walk(&walker->python, walker->unwinder.stack_bottom, walker->unwinder.stack_top);
    const struct python_frame *python = walker->python.frames;
    const struct python_frame *last_python = python + walker->python.count;

    /* A Python frame comes just inside the native frame that holds its anchor. */
    while (at < limit && (native < last_native || python < last_python)) {
        if (python < last_python && (native == last_native || python->anchor < native->top)) {
            at = put_python_frame(at, &walker->python, python++);
        } else {
            at = put_frame(at, GPUTAP_FRAME_NATIVE, &native->address, sizeof native->address);
            native++;
        }
    }
    if (at >= limit || natives == MAX_NATIVE_FRAMES || walker->python.count == MAX_PYTHON_FRAMES)
        at = seal_frame(at, GPUTAP_FRAME_TRUNCATED, 0);
    for (unsigned depth = 0; (range = ranges_name_at(depth)); depth++)
        at = put_frame(at, GPUTAP_FRAME_RANGE, range, strlen(range));
    return (size_t)(at - out);
}

void stack_refresh(void)
{
}

size_t stack_capture_other(struct stack_walker *walker, const struct stack_owner *owner, char *out,
                           size_t room)
{
    (void)walker, (void)owner, (void)out, (void)room;
    return 0;
}
