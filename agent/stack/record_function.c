#include "agent/stack/record_function.h"

#include "agent/base/memory.h"
#include "agent/stack/cpython.h"
#include "common/base.h"
#include "common/hash.h"

#define CLASS_NAME "record_function"

enum {
    MOST_BASES = 8,
    MOST_VALUES = 64, /* that are looked at in one stack */
};

struct values {
    uintptr_t start;
    size_t count;
};

/* The bottom of the frame's value stack. What lies above it may be left over from earlier. */
static struct values kept_values(struct python_stack *stack, const struct python_frame *frame)
{
    if (cpython.layout->minor > 10)
        return (struct values){frame->address + (uintptr_t)cpython.details->frame_locals +
                                   frame->place.locals_count * sizeof(uintptr_t),
                               frame->place.kept_values};
    if (!frame->blocks || frame->blocks > MOST_BLOCKS)
        return (struct values){0};

    uintptr_t depth =
        frame->address + FRAME_BLOCKS + (frame->blocks - 1UL) * BLOCK_BYTES + BLOCK_DEPTH;
    uintptr_t skipped = depth % sizeof depth;

    return (struct values){
        python_frame_word(stack, frame, frame->address + FRAME_VALUE_STACK),
        (uint8_t)(python_frame_word(stack, frame, depth - skipped) >> skipped * 8)};
}

RARE static bool is_record_function(uintptr_t type)
{
    char name[sizeof CLASS_NAME + 1];

    for (int i = 0; type && i < MOST_BASES; i++, type = peek_field(type, TYPE_BASE)) {
        *type_put_name(name, type, sizeof CLASS_NAME) = '\0';
        if (strcmp(name, CLASS_NAME) == 0)
            return true;
    }
    return false;
}

static struct known_type *look_up(struct record_functions *cache, uintptr_t type)
{
    struct known_type *known = &cache->types[hash_mix(type, 0) % COUNT_OF(cache->types)];

    if (known->type != type) {
        *known = (struct known_type){.type = type, .is_record_function = is_record_function(type)};
        if (known->is_record_function)
            known->layout = instance_layout_of(type);
    }
    return known;
}

/* The block keeps the bound `__exit__`, or since 3.14 the function and the manager side by side. */
static bool read_name(struct record_functions *cache, uintptr_t value, char *name)
{
    char copy[FREE_THREADED + METHOD_SELF + sizeof value];
    size_t size = cpython.layout->header + METHOD_SELF + sizeof value;

    if (!value || peek(copy, (const void *)value, size) != size)
        return false;

    uintptr_t type = field_of(copy, OBJECT_TYPE), function = 0, *other = NULL;
    if (type == cpython.method_type) {
        function = field_of(copy, METHOD_FUNCTION);
        other = &cache->other_exits[hash_mix(function, 0) % COUNT_OF(cache->other_exits)];
        if (*other == function)
            return false;
        value = field_of(copy, METHOD_SELF);
        type = peek_field(value, OBJECT_TYPE);
    }

    struct known_type *known = look_up(cache, type);
    if (!known->is_record_function) {
        if (other && type)
            *other = function;
        return false;
    }
    cache->name.text = "name";
    *string_put(name, instance_attribute(value, &known->layout, &cache->name), NVTX_NAME_MAX - 1,
                false) = '\0';
    return name[0];
}

unsigned record_functions_find(struct record_functions *cache, struct python_stack *stack,
                               char names[MAX_RECORD_FUNCTIONS][NVTX_NAME_MAX])
{
    unsigned count = 0, seen = 0;

    for (size_t i = 0; i < stack->count; i++) {
        struct values values = kept_values(stack, &stack->frames[i]);

        while (values.count-- > 0 && count < MAX_RECORD_FUNCTIONS && seen++ < MOST_VALUES) {
            uintptr_t value = python_frame_word(stack, &stack->frames[i],
                                                values.start + values.count * sizeof value);

            count += read_name(cache, value & ~(uintptr_t)REFERENCE_TAGS, names[count]);
        }
    }
    return count;
}
