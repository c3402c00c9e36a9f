#include "collector/profile/stacks.h"

#include "collector/profile/numbering.h"
#include "common/inductor.h"

enum {
    MOST_FRAMES = 1 << 24, /* in all stacks, past which none is joined any more */
    MOST_MODULES = 64,     /* that are put into one */
};

enum join_kind {
    JOIN_COMMON,
    JOIN_FORWARD,
    JOIN_MODULES,
    JOIN_CAPTURE,
};

static uint32_t frame_id(const struct profile *profile, uint32_t stack, uint32_t depth)
{
    return profile->stack_frames.at[profile->stacks.at[stack].first + depth];
}

static uint32_t kind_of(const struct profile *profile, uint32_t frame)
{
    return profile->frames.at[frame].fields.kind;
}

bool stack_has_kind(const struct profile *profile, uint32_t stack, uint32_t kind)
{
    const struct frame *frame;

    each_frame (frame, profile, stack)
        if (frame->fields.kind == kind)
            return true;
    return false;
}

bool is_compiled_frame(const struct profile *profile, const struct frame *frame)
{
    return frame->fields.kind == GPUTAP_FRAME_PYTHON &&
           has_compiled_name(profile_text(profile, frame->fields.name)) &&
           is_inductor_file(profile_text(profile, frame->fields.file));
}

void stacks_read_frame(struct profile *profile, struct fields *fields)
{
    struct frame frame = {0};

    field_words(fields, &frame.fields, sizeof frame.fields);
    frame.fields.name = string_id(profile, frame.fields.name, &fields->malformed);
    frame.fields.file = string_id(profile, frame.fields.file, &fields->malformed);
    frame.bytes = field_number(fields);
    if (fields->malformed)
        return;

    uint32_t id =
        shared_id(profile, &profile->known_frames, &frame, sizeof frame, profile->frames.count);
    vec_push(&profile->reading.frames, id);
    if (id == profile->frames.count)
        vec_push(&profile->frames, frame);
}

void stacks_read_symbol(struct profile *profile, struct fields *fields)
{
    uint32_t id = field_frame(profile, fields);
    struct frame *frame = &profile->frames.at[id];

    if (fields->malformed || (id < profile->reading.first_frame && frame->symbol_count))
        return;
    frame->first_symbol = (uint32_t)profile->symbols.count;
    for (frame->symbol_count = 0; fields_left(fields); frame->symbol_count++) {
        struct symbol symbol;
        symbol.function = field_string(profile, fields);
        symbol.file = field_string(profile, fields);
        symbol.line = (uint32_t)field_number(fields);
        vec_push(&profile->symbols, symbol);
    }
}

/* Makes a stack of the frames that have been pushed since `first`. */
static uint32_t finish_stack(struct profile *profile, size_t first)
{
    const struct pattern *range = &profile->filter->range;
    struct stack stack = {(uint32_t)first, (uint32_t)(profile->stack_frames.count - first),
                          .kept = !range->is_set};

    for (size_t i = first; i < profile->stack_frames.count && !stack.kept; i++) {
        const struct frame_fields *frame = &profile->frames.at[profile->stack_frames.at[i]].fields;

        stack.kept = frame->kind == GPUTAP_FRAME_RANGE &&
                     pattern_matches(range, profile_text(profile, frame->name));
    }
    vec_push(&profile->stacks, stack);
    return (uint32_t)profile->stacks.count - 1;
}

void stacks_read(struct profile *profile, struct fields *fields)
{
    size_t first = profile->stack_frames.count;

    while (fields_left(fields)) {
        uint32_t id = field_frame(profile, fields);

        if (fields->malformed)
            return;
        vec_push(&profile->stack_frames, id);
    }

    size_t count = profile->stack_frames.count - first;
    uint32_t stack =
        count ? shared_id(profile, &profile->known_stacks, &profile->stack_frames.at[first],
                          count * sizeof(uint32_t), profile->stacks.count)
              : 0;
    vec_push(&profile->reading.stacks, stack);
    if (stack == profile->stacks.count)
        finish_stack(profile, first);
    else
        profile->stack_frames.count = first;
}

static void push_frames(struct profile *profile, uint32_t stack, uint32_t from, uint32_t to)
{
    for (uint32_t depth = from; depth < to; depth++) {
        uint32_t id = frame_id(profile, stack, depth);
        vec_push(&profile->stack_frames, id);
    }
}

static bool is_python_code(const struct profile *profile, uint32_t frame)
{
    return kind_of(profile, frame) == GPUTAP_FRAME_PYTHON ||
           kind_of(profile, frame) == GPUTAP_FRAME_MODULE;
}

/*
 * How many of the stack's frames lie inside those that it shares with `other`. Ranges do not count.
 */
static uint32_t own_depth(const struct profile *profile, uint32_t stack, uint32_t other,
                          bool is_python_only)
{
    uint32_t depths[] = {profile->stacks.at[stack].count, profile->stacks.at[other].count};
    uint32_t stacks[] = {stack, other};

    for (;; depths[0]--, depths[1]--) {
        for (int side = 0; side < 2; side++) {
            for (; depths[side]; depths[side]--) {
                uint32_t frame = frame_id(profile, stacks[side], depths[side] - 1);

                if (is_python_only ? is_python_code(profile, frame)
                                   : kind_of(profile, frame) != GPUTAP_FRAME_RANGE)
                    break;
            }
        }
        if (!depths[0] || !depths[1] ||
            frame_id(profile, stack, depths[0] - 1) != frame_id(profile, other, depths[1] - 1))
            return depths[0];
    }
}

static void push_with_forward(struct profile *profile, uint32_t backward, uint32_t forward)
{
    uint32_t count = profile->stacks.at[backward].count, marker = 0;

    while (marker < count &&
           kind_of(profile, frame_id(profile, backward, marker)) != GPUTAP_FRAME_BACKWARD)
        marker++;
    push_frames(profile, backward, 0, marker);
    for (uint32_t depth = 0, end = own_depth(profile, forward, backward, true); depth < end;
         depth++)
        if (is_python_code(profile, frame_id(profile, forward, depth)))
            push_frames(profile, forward, depth, depth + 1);
    push_frames(profile, backward, marker, count);
}

static bool has_frame(const struct profile *profile, uint32_t stack, const struct frame *wanted)
{
    const struct frame *frame;

    each_frame (frame, profile, stack)
        if (frame == wanted)
            return true;
    return false;
}

static void push_with_modules(struct profile *profile, uint32_t compiled, uint32_t modules)
{
    uint32_t count = profile->stacks.at[compiled].count, inside = 0;

    while (inside < count && !is_compiled_frame(profile, frame_of(profile, compiled, inside++)))
        continue;
    push_frames(profile, compiled, 0, inside);
    for (uint32_t depth = 0; depth < MIN(profile->stacks.at[modules].count, MOST_MODULES); depth++)
        if (!has_frame(profile, compiled, frame_of(profile, modules, depth)))
            push_frames(profile, modules, depth, depth + 1);
    push_frames(profile, compiled, inside, count);
}

static void push_with_capture(struct profile *profile, uint32_t replay, uint32_t captured)
{
    uint32_t own = own_depth(profile, captured, replay, false);

    push_frames(profile, captured, 0, own);
    for (uint32_t depth = own; depth < profile->stacks.at[captured].count; depth++)
        if (kind_of(profile, frame_id(profile, captured, depth)) == GPUTAP_FRAME_RANGE)
            push_frames(profile, captured, depth, depth + 1);
    vec_push(&profile->stack_frames, 0);
    push_frames(profile, replay, 0, profile->stacks.at[replay].count);
}

static uint32_t join(struct profile *profile, enum join_kind kind, uint32_t stack, uint32_t other)
{
    uint32_t key[] = {kind, stack, other},
             known = table_find(&profile->joined_stacks, key, sizeof key);
    size_t first = profile->stack_frames.count;

    if (known != NO_ID)
        return *(const uint32_t *)table_value(&profile->joined_stacks, known);
    if (!other || first > MOST_FRAMES)
        return kind == JOIN_COMMON ? 0 : stack;
    if (kind == JOIN_COMMON)
        push_frames(profile, stack, own_depth(profile, stack, other, true),
                    profile->stacks.at[stack].count);
    else if (kind == JOIN_FORWARD)
        push_with_forward(profile, stack, other);
    else if (kind == JOIN_MODULES)
        push_with_modules(profile, stack, other);
    else
        push_with_capture(profile, stack, other);

    uint32_t joined = finish_stack(profile, first);
    profile->stacks.at[joined].has_parameters = profile->stacks.at[other].has_parameters;
    *(uint32_t *)table_get(&profile->joined_stacks, key, sizeof key) = joined;
    return joined;
}

uint32_t stack_of_both(struct profile *profile, uint32_t stack, uint32_t other)
{
    return join(profile, JOIN_COMMON, stack, other);
}

uint32_t stack_with_forward(struct profile *profile, uint32_t backward, uint32_t forward)
{
    return join(profile, JOIN_FORWARD, backward, forward);
}

uint32_t stack_with_modules(struct profile *profile, uint32_t compiled, uint32_t modules)
{
    return join(profile, JOIN_MODULES, compiled, modules);
}

uint32_t stack_with_capture(struct profile *profile, uint32_t replay, uint32_t captured)
{
    return join(profile, JOIN_CAPTURE, replay, captured);
}
