#include "agent/stack/modules.h"

#include <stdatomic.h>

#include "agent/base/memory.h"
#include "agent/stack/cpython.h"
#include "common/base.h"
#include "common/hash.h"

enum {
    WHOLE_SEARCH = 192, /* budgets for module_search */
    SHORT_SEARCH = 8,

    /* A check covers only a module's own entry, so a renamed container shows at the next search. */
    USES_PER_CHECK = 8,
    USES_IF_FOUND = 256,
    USES_IF_NOT = 4096,
    USES_IF_UNSURE = 16, /* after a short search has found nothing */
};

/*
 * Activation checkpointing calls a part of a model again in the backward pass, where the model is
 * not on the stack. So the last few outermost modules that called a child are kept, for all
 * threads.
 */
static _Atomic uintptr_t models[4];
static atomic_uint models_seen;

void modules_init(void)
{
    for (size_t i = 0; i < COUNT_OF(models); i++)
        models[i] = 0;
    models_seen = 0;
}

static void note_model(uintptr_t module)
{
    for (size_t i = 0; i < COUNT_OF(models); i++)
        if (models[i] == module)
            return;
    models[models_seen++ % COUNT_OF(models)] = module;
}

/* `self` is in a cell where an inner function uses it. Clears `is_sound` if it cannot be read. */
static uintptr_t self_of(struct python_stack *stack, const struct python_frame *frame,
                         bool is_in_place, bool *is_sound)
{
    uintptr_t slot = frame->address + (uintptr_t)cpython.details->frame_locals +
                     frame->place.self_index * sizeof slot;
    uintptr_t local = python_frame_word(stack, frame, slot);
    size_t size = cpython.layout->header + CELL_CONTENTS + sizeof local;
    char copy[FREE_THREADED + CELL_CONTENTS + sizeof local];

    local &= ~(uintptr_t)REFERENCE_TAGS;
    if (!local || (!is_in_place && peek(copy, (const void *)local, size) != size)) {
        *is_sound = false;
        return 0;
    }

    const char *object = is_in_place ? (const char *)local : copy;
    return field_of(object, OBJECT_TYPE) == cpython.cell_type ? field_of(object, CELL_CONTENTS)
                                                              : local;
}

static const struct module_call *call_of(const struct modules *modules, uintptr_t module)
{
    for (size_t i = modules->count; i-- > 0;)
        if (modules->calls[i].module == module)
            return &modules->calls[i];
    return NULL;
}

/* Another module may have come to have the address, or this one may have been moved. */
static bool still_holds(const struct modules *modules, const struct known_module *known)
{
    uintptr_t entry[2];

    if (!known->uses_left ||
        (known->ancestor && !known->is_under_model && !call_of(modules, known->ancestor)))
        return false;
    if (known->ancestor && known->uses_left % USES_PER_CHECK != 1)
        return true;
    if (!known->link.slot)
        return peek_field(known->module, OBJECT_TYPE) == known->type;
    return peek(entry, (const void *)known->link.slot, sizeof entry) == sizeof entry &&
           entry[0] == known->link.key && entry[1] == known->module;
}

static bool search_under(struct modules *modules, struct known_module *known, uintptr_t ancestor,
                         int *budget)
{
    if (!ancestor ||
        !module_search(&modules->search, ancestor, known->module, budget, &known->link))
        return false;
    known->ancestor = ancestor;
    return true;
}

static bool search(struct modules *modules, struct known_module *known, int budget,
                   bool is_in_backward)
{
    int left = budget;

    for (size_t i = modules->count; i-- > 0;)
        if (search_under(modules, known, modules->calls[i].module, &left))
            return true;
    for (unsigned age = 1; is_in_backward && age <= COUNT_OF(models); age++) {
        left = budget;
        known->is_under_model =
            search_under(modules, known, models[(models_seen - age) % COUNT_OF(models)], &left);
        if (known->is_under_model)
            return true;
    }
    return false;
}

/* Code like `nn.ReLU()(x)` makes a new module for each call, and must not pay a whole search for
 * each. */
RARE static void learn(struct modules *modules, struct known_module *known, uintptr_t module,
                       uintptr_t caller, bool is_in_backward)
{
    uintptr_t type = peek_field(module, OBJECT_TYPE);
    uintptr_t calling = modules->count ? modules->calls[modules->count - 1].module : 0;
    uint64_t kind = hash_mix(hash_mix(type, peek_field(calling, OBJECT_TYPE)),
                             is_in_backward ? models_seen + 1 : 0);
    uint64_t *stray = &modules->strays[kind % COUNT_OF(modules->strays)];
    bool is_short = *stray == kind && (known->module != module || known->caller != caller);

    *known = (struct known_module){.module = module, .caller = caller, .type = type};
    known->class_length =
        (uint8_t)(type_put_name(known->class_name, type, MODULE_CLASS_MAX) - known->class_name);
    if (!known->class_length)
        return;
    if (search(modules, known, is_short ? SHORT_SEARCH : WHOLE_SEARCH, is_in_backward)) {
        known->uses_left = USES_IF_FOUND;
    } else {
        known->uses_left = is_short ? USES_IF_UNSURE : USES_IF_NOT;
        *stray = kind;
    }
}

/* NULL if the address holds no object. */
static const struct known_module *look_up(struct modules *modules, uintptr_t module,
                                          bool is_in_backward)
{
    uintptr_t caller = modules->count ? modules->calls[modules->count - 1].module : 0;

    /* In a backward pass the answer depends on the models too, so they are part of the key. */
    if (is_in_backward)
        caller = hash_mix(caller, models_seen);

    struct known_module *set = modules->known[hash_mix(module, caller) % COUNT_OF(modules->known)];
    struct known_module *known =
        set[1].module == module && set[1].caller == caller ? &set[1] : &set[0];

    if (known->module != module || known->caller != caller) {
        set[1] = set[0];
        learn(modules, known, module, caller, is_in_backward);
    } else if (still_holds(modules, known)) {
        known->uses_left--;
    } else {
        learn(modules, known, module, caller, is_in_backward);
    }
    return known->class_length ? known : NULL;
}

static void append(struct module_call *call, const char *text, size_t length)
{
    length = MIN(length, MODULE_PATH_MAX - call->path_length);
    memcpy(call->text + call->path_length, text, length);
    call->path_length += length;
}

static void start_under(struct module_call *call, const struct module_call *ancestor)
{
    if (ancestor && ancestor->path_length) {
        append(call, ancestor->text, ancestor->path_length);
        append(call, ".", 1);
    }
}

static void add_call(struct modules *modules, size_t frame, const struct known_module *known)
{
    struct module_call *call = &modules->calls[modules->count];
    const struct module_call *same = call_of(modules, known->module);

    call->frame = frame;
    call->module = known->module;
    call->path_length = 0;
    if (same) {
        append(call, same->text, same->path_length);
    } else if (known->ancestor) {
        start_under(call, known->is_under_model ? NULL : call_of(modules, known->ancestor));
        append(call, known->link.name, known->link.length);
    } else if (modules->count) {
        start_under(call, call - 1);
        append(call, "<", 1);
        append(call, known->class_name, known->class_length);
        append(call, ">", 1);
    }
    call->text[call->path_length] = '\0';
    memcpy(call->text + call->path_length + 1, known->class_name, known->class_length);
    call->size = call->path_length + 1 + known->class_length;
    modules->count++;
}

void modules_find(struct modules *modules, struct python_stack *stack, size_t in_backward)
{
    bool is_in_place = stack->is_in_place && modules->is_trusted, is_sound = true;

    modules->count = 0;
    for (size_t i = stack->count; i-- > 0 && modules->count < MAX_MODULE_CALLS;) {
        if (stack->frames[i].place.role != ROLE_MODULE_CALL)
            continue;

        uintptr_t module = self_of(stack, &stack->frames[i], is_in_place, &is_sound);
        const struct known_module *known =
            module ? look_up(modules, module, i < in_backward) : NULL;

        if (!known)
            continue;
        if (modules->count == 1 && known->ancestor && i >= in_backward)
            note_model(modules->calls[0].module);
        add_call(modules, i, known);
    }
    modules->outermost = modules->count ? modules->calls[0].module : 0;
    if (stack->is_own && (modules->count || !is_sound))
        modules->is_trusted = is_sound;
}

uintptr_t modules_find_argument(struct python_stack *stack, size_t first, size_t count)
{
    struct attribute_name name = {.text = "_parameters"};
    bool is_sound;

    for (size_t i = first; i < MIN(first + count, stack->count); i++) {
        uintptr_t object = self_of(stack, &stack->frames[i], false, &is_sound);
        struct instance_layout layout = instance_layout_of(peek_field(object, OBJECT_TYPE));

        if (instance_attribute(object, &layout, &name))
            return object;
    }
    return 0;
}
