#include "agent/stack/python_other.h"

#include "agent/base/memory.h"
#include "agent/stack/cpython.h"
#include "common/base.h"
#include "common/hash.h"

enum {
    MOST_THREADS = 1024,
    WALK_TRIES = 3,
};

bool python_next_thread(struct python_thread *thread)
{
    if (!python_can_be_read() || thread->number == MOST_THREADS)
        return false;
    if (thread->number++) {
        thread->state = peek_word(thread->state + THREAD_NEXT);
    } else {
        void *interpreter = cpython.main_interpreter();

        thread->state = interpreter ? (uintptr_t)cpython.first_thread(interpreter) : 0;
    }
    if (thread->state)
        thread->handle = peek_word(thread->state + (uintptr_t)cpython.details->thread_handle);
    return thread->state;
}

uintptr_t python_find_thread(uintptr_t handle, uintptr_t hint)
{
    if (!python_can_be_read())
        return 0;
    if (hint && peek_word(hint + (uintptr_t)cpython.details->thread_handle) == handle)
        return hint;
    for (struct python_thread thread = {0}; python_next_thread(&thread);)
        if (thread.handle == handle)
            return thread.state;
    return 0;
}

static uint64_t identity_of(const char *code)
{
    return hash_mix(hash_mix(field_of(code, cpython.layout->code_name),
                             field_of(code, cpython.layout->code_file)),
                    hash_mix(field_of(code, cpython.details->code_line_table),
                             (uint32_t)field_of(code, cpython.details->code_first_line)));
}

static void learn(struct known_code *known, const char *code, const struct python_frame *frame)
{
    char *end =
        string_put(known->names, field_of(code, cpython.layout->code_name), PYTHON_TEXT_MAX, true);

    *end++ = '\0';
    end = string_put(end, field_of(code, cpython.layout->code_file), PYTHON_TEXT_MAX, true);
    known->size = (uint16_t)(end - known->names);
    known->code = frame->code;
    known->position = frame->position;
    known->identity = identity_of(code);
    known->place = code_place(code, frame);
    known->place.line = code_line(code, code_instruction(code, frame));
    known->is_under_way = known->names[0] && code_is_under_way(code, frame);
}

/* NULL if the frame has no code object. */
static const struct known_code *look_up(struct python_other *other,
                                        const struct python_frame *frame, bool checks_identity)
{
    struct known_code *known =
        &other->codes[hash_mix((uintptr_t)frame->code, frame->position) % COUNT_OF(other->codes)];
    bool is_cached = known->code == frame->code && known->position == frame->position;
    size_t size = cpython.layout->header + CODE_BYTES;
    char code[FREE_THREADED + CODE_BYTES];

    if (!frame->code)
        return NULL;
    if (is_cached && !checks_identity)
        return known;
    if (peek(code, frame->code, size) != size || field_of(code, OBJECT_TYPE) != cpython.code_type)
        return NULL;
    if (!is_cached || known->identity != identity_of(code))
        learn(known, code, frame);
    return known;
}

static void keep_outermost(struct python_stack *stack, size_t count)
{
    memmove(stack->frames, stack->frames + stack->count - count, count * sizeof stack->frames[0]);
    stack->count = count;
}

/*
 * A frame that is not under way is left over in memory, and so are those that seem to be inside it.
 */
static void keep_sound(struct python_other *other, struct python_stack *stack, bool checks_identity)
{
    size_t count = 0;

    for (; count < stack->count; count++) {
        struct python_frame *frame = &stack->frames[stack->count - 1 - count];
        const struct known_code *known = look_up(other, frame, checks_identity);

        if (!known || !known->is_under_way)
            break;
        frame->place = known->place;
    }
    keep_outermost(stack, count);
}

/* Keeps the frames that an earlier walk had too. The innermost of them may have moved on. */
static void keep_common(struct python_stack *stack, const struct python_frame *earlier,
                        size_t earlier_count)
{
    size_t count = 0;

    while (count < MIN(stack->count, earlier_count)) {
        const struct python_frame *now = &stack->frames[stack->count - 1 - count];
        const struct python_frame *before = &earlier[earlier_count - 1 - count];

        if (now->address != before->address || now->code != before->code)
            break;
        count++;
        if (now->position != before->position)
            break;
    }
    keep_outermost(stack, count);
}

/* A chain that ends in no call of the interpreter was cut, as a generator's is when it yields. */
static bool is_whole(const struct python_stack *stack)
{
    return !stack->has_failed_read && stack->count &&
           (stack->count == MAX_PYTHON_FRAMES || cpython.layout->minor == 10 ||
            stack->frames[stack->count - 1].anchor != UINTPTR_MAX);
}

void python_walk_other(struct python_other *other, struct python_stack *stack, uintptr_t thread)
{
    for (int tries = 0; tries < WALK_TRIES && thread && python_can_be_read(); tries++) {
        python_read_frames(stack, thread);
        if (!stack->count && !stack->has_failed_read)
            return;
        if (!is_whole(stack))
            continue;

        size_t earlier_count = stack->count;
        memcpy(other->earlier, stack->frames, earlier_count * sizeof stack->frames[0]);
        python_read_frames(stack, thread);
        keep_common(stack, other->earlier, earlier_count);
        keep_sound(other, stack, true);
        if (stack->count)
            return;
    }
    stack->count = 0;
}

void python_glance(struct python_other *other, struct python_stack *stack, uintptr_t thread)
{
    python_read_frames(stack, thread);
    keep_sound(other, stack, false);
}

char *python_put_other_names(struct python_other *other, char *out,
                             const struct python_frame *frame)
{
    const struct known_code *known = look_up(other, frame, false);

    return known ? mempcpy(out, known->names, known->size) : mempcpy(out, "", 1);
}
