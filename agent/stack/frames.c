#include "agent/stack/frames.h"

#include <string.h>

#include "agent/stack/ranges.h"

enum {
    HEADER = sizeof(struct gputap_frame),
    ROOM_FOR_RANGES = (NVTX_MAX_DEPTH + MAX_RECORD_FUNCTIONS) * (HEADER + NVTX_NAME_MAX),
    LONGEST_PYTHON = HEADER + sizeof(uint32_t) + 2 * PYTHON_TEXT_MAX + 1,
    LONGEST_MODULE = HEADER + MODULE_PATH_MAX + 1 + MODULE_CLASS_MAX,
    LONGEST_COLLECTIVE = HEADER + COLLECTIVE_FRAME_MAX,

    /* What may follow the last check for room: a Python frame, two marks, a collective, ranges. */
    RESERVE = LONGEST_PYTHON + LONGEST_MODULE + 2 * HEADER + LONGEST_COLLECTIVE + ROOM_FOR_RANGES,
};

_Static_assert((int)MAX_RECORD_FUNCTIONS <= NVTX_MAX_DEPTH, "both kinds of range use `names`");

/* Puts the header before `size` bytes that are already in place, and returns their end. */
static char *seal_frame(char *at, enum gputap_frame_kind kind, size_t size)
{
    struct gputap_frame header = {(__u16)kind, (__u16)size};
    return (char *)mempcpy(at, &header, sizeof header) + size;
}

static char *put_frame(char *at, enum gputap_frame_kind kind, const void *bytes, size_t size)
{
    memcpy(at + HEADER, bytes, size);
    return seal_frame(at, kind, size);
}

char *frames_put_marker(char *out)
{
    return seal_frame(out, GPUTAP_FRAME_BACKWARD, 0);
}

char *frames_put_module(char *out, const char *text, size_t size)
{
    return put_frame(out, GPUTAP_FRAME_MODULE, text, size);
}

/* Calls are taken off the end of the list of modules, since that has the innermost last. */
static char *put_python_frame(struct frames *frames, size_t index, char *at)
{
    const struct python_frame *frame = &frames->python.frames[index];
    struct modules *modules = &frames->modules;

    if (modules->count && modules->calls[modules->count - 1].frame == index) {
        const struct module_call *call = &modules->calls[--modules->count];

        at = frames_put_module(at, call->text, call->size);
    }

    char *start = at + HEADER, *end = mempcpy(start, &frame->place.line, sizeof frame->place.line);
    end = frames->python.is_own ? python_put_names(end, frame)
                                : python_put_other_names(&frames->other, end, frame);
    return seal_frame(at, GPUTAP_FRAME_PYTHON, (size_t)(end - start));
}

static char *put_collective(const struct collective *collective, char *at)
{
    char *start = at + HEADER, *end = collective_put(collective, start);

    return seal_frame(at, GPUTAP_FRAME_COLLECTIVE, (size_t)(end - start));
}

static char *put_names(const struct frames *frames, unsigned count, char *at)
{
    for (unsigned i = 0; i < count; i++)
        at = put_frame(at, GPUTAP_FRAME_RANGE, frames->names[i], strlen(frames->names[i]));
    return at;
}

static char *put_ranges(struct frames *frames, uintptr_t handle, char *at)
{
    const char *name;

    at = put_names(frames,
                   record_functions_find(&frames->record_functions, &frames->python, frames->names),
                   at);
    if (handle)
        return put_names(frames, ranges_copy_names(handle, frames->names), at);
    for (unsigned depth = 0; (name = ranges_name_at(depth)); depth++)
        at = put_frame(at, GPUTAP_FRAME_RANGE, name, strlen(name));
    return at;
}

size_t frames_backward_caller(const struct frames *frames)
{
    for (size_t i = frames->python.count; i-- > 0;)
        if (frames->python.frames[i].place.role == ROLE_BACKWARD)
            return i;
    return NO_MARKER;
}

char *frames_put(struct frames *frames, struct frames_plan plan, char *out, size_t room)
{
    size_t natives = frames->native_count, pythons = frames->python.count, native = 0, python = 0;
    size_t caller = plan.is_all_backward ? NO_MARKER : frames_backward_caller(frames);
    bool needs_marker = !plan.is_all_backward && (caller != NO_MARKER || plan.inside_node);
    char *at = out;

    if (room < RESERVE)
        return out;
    modules_find(&frames->modules, &frames->python,
                 plan.is_all_backward  ? pythons
                 : caller != NO_MARKER ? caller
                                       : 0);

    /* A Python frame comes just inside the native frame that holds its anchor. */
    while (at < out + room - RESERVE && (native < natives || python < pythons)) {
        bool is_python =
            python < pythons && (native == natives ||
                                 frames->python.frames[python].anchor < frames->native[native].top);

        if (needs_marker &&
            (caller != NO_MARKER ? is_python && python == caller : native == plan.inside_node)) {
            at = frames_put_marker(at);
            needs_marker = false;
        }
        if (is_python)
            at = put_python_frame(frames, python++, at);
        else
            at = put_frame(at, GPUTAP_FRAME_NATIVE, &frames->native[native++].address,
                           sizeof(uint64_t));
    }
    if (needs_marker)
        at = frames_put_marker(at);
    if (native < natives || python < pythons || natives == MAX_NATIVE_FRAMES ||
        pythons == MAX_PYTHON_FRAMES)
        at = seal_frame(at, GPUTAP_FRAME_TRUNCATED, 0);
    if (plan.collective)
        at = put_collective(plan.collective, at);
    return put_ranges(frames, plan.handle, at);
}
