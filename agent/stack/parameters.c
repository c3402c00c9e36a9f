#include "agent/stack/parameters.h"

#include <sys/mman.h>

#include "agent/base/memory.h"
#include "agent/stack/cpython.h"
#include "common/base.h"
#include "common/hash.h"

enum {
    MOST_MODULES = 4096,
    MOST_STORAGES = 2 * MOST_MODULES,
};

struct node {
    uintptr_t module, name;
    const struct node *parent;
    unsigned depth;
};

/* Language models often share one weight between their embedding and their last layer. */
struct holders {
    uintptr_t storage;
    const struct node *embedding, *other;
};

struct parameter_index {
    size_t modules, storages;
    struct attribute_name children, parameters;
    struct node nodes[MOST_MODULES];
    struct holders holders[2 * MOST_STORAGES];
};

/* Either may be NULL, for none. Of two models, the first is kept. */
static const struct node *common_ancestor(const struct node *a, const struct node *b)
{
    while (a && b && a != b && (a->parent || b->parent)) {
        if (a->depth >= b->depth)
            a = a->parent;
        else
            b = b->parent;
    }
    return a ?: b;
}

/* The storage's entry, or the empty one where it would go. */
static struct holders *holders_of(struct parameter_index *index, uintptr_t storage)
{
    for (uint64_t slot = hash_mix(storage, 0);; slot++) {
        struct holders *holders = &index->holders[slot % COUNT_OF(index->holders)];

        if (!holders->storage || holders->storage == storage)
            return holders;
    }
}

struct class_name {
    char text[MODULE_CLASS_MAX + 1];
};

static struct class_name class_of(const struct node *node)
{
    struct class_name name;

    *type_put_name(name.text, peek_field(node->module, OBJECT_TYPE), MODULE_CLASS_MAX) = '\0';
    return name;
}

static void add_parameter(struct parameter_index *index, const struct node *node,
                          struct dict_item item)
{
    uintptr_t storage = tensor_storage(item.value);

    if (!storage || index->storages == MOST_STORAGES)
        return;

    struct holders *holders = holders_of(index, storage);
    bool is_embedding = strstr(class_of(node).text, "Embedding");
    const struct node **holder = is_embedding ? &holders->embedding : &holders->other;

    index->storages += !holders->storage;
    holders->storage = storage;
    *holder = common_ancestor(*holder, node);
}

static void add_child(struct parameter_index *index, const struct node *node, struct dict_item item)
{
    if (item.value && index->modules < MOST_MODULES && node->depth + 1 < DEEPEST_MODULE)
        index->nodes[index->modules++] = (struct node){item.value, item.key, node, node->depth + 1};
}

/* Calls `add` for each item of the dict that the module has under this name. */
static void add_items(struct parameter_index *index, const struct node *node,
                      struct instance_layout layout, struct attribute_name *name,
                      void (*add)(struct parameter_index *, const struct node *, struct dict_item))
{
    struct dict_item items[DICT_BATCH];
    struct dict_reader reader;

    if (!dict_open(&reader, instance_attribute(node->module, &layout, name)))
        return;
    for (size_t count; (count = dict_read(&reader, items));)
        for (size_t i = 0; i < count; i++)
            add(index, node, items[i]);
}

/* Shallow modules come first, so a model that does not fit loses only its innermost. */
static void add_model(struct parameter_index *index, uintptr_t model)
{
    size_t next = 0;

    while (next < index->modules && index->nodes[next].module != model)
        next++;
    if (next < index->modules || next == MOST_MODULES)
        return;
    index->children.text = "_modules";
    index->parameters.text = "_parameters";
    index->nodes[index->modules++] = (struct node){.module = model};
    for (; next < index->modules; next++) {
        const struct node *node = &index->nodes[next];
        struct instance_layout layout = instance_layout_of(peek_field(node->module, OBJECT_TYPE));

        add_items(index, node, layout, &index->children, add_child);
        add_items(index, node, layout, &index->parameters, add_parameter);
    }
}

/* As named_modules() has it. */
static char *put_path(char *out, const struct node *node)
{
    uintptr_t names[DEEPEST_MODULE] = {0};

    for (const struct node *each = node; each->parent; each = each->parent)
        names[each->depth - 1] = each->name;
    return strings_put_dotted(out, names, node->depth, MODULE_PATH_MAX);
}

/* A list or dict of modules is never called, so the stacks of eager code lack it too. */
static char *put_module(char *out, const struct node *node)
{
    struct class_name name = class_of(node);
    char text[MODULE_PATH_MAX + 1 + MODULE_CLASS_MAX];

    if (strcmp(name.text, "ModuleList") == 0 || strcmp(name.text, "ModuleDict") == 0)
        return out;

    char *end = put_path(text, node);
    *end++ = '\0';
    end = mempcpy(end, name.text, strlen(name.text));
    return frames_put_module(out, text, (size_t)(end - text));
}

size_t parameters_put_modules(struct parameters *parameters, const struct compiled_call *call,
                              const char *kernel, char out[static MODULE_FRAMES_BYTES])
{
    struct parameter_index *index = parameters->index ?: memory_reserve(sizeof *index);
    bool is_lookup = strstr(kernel, "embedding"); /* Inductor names a kernel for its operators */
    const struct node *node = NULL;
    char *at = out;

    if (!index)
        return 0;
    parameters->index = index;
    add_model(index, call->model);
    for (size_t i = 0; i < call->count; i++) {
        const struct holders *holders = holders_of(index, call->storages[i]);

        node = common_ancestor(node, is_lookup ? holders->embedding ?: holders->other
                                               : holders->other ?: holders->embedding);
    }
    for (; node; node = node->parent)
        at = put_module(at, node);
    return (size_t)(at - out);
}

void parameters_free(struct parameters *parameters)
{
    if (parameters->index)
        munmap(parameters->index, sizeof *parameters->index);
    parameters->index = NULL;
}
