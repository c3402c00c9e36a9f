#include "agent/stack/module_search.h"

#include "agent/stack/cpython.h"

enum {
    DEEPEST = 6,
    WIDEST = 160, /* children of one module whose own children may be read */
};

static bool open_children(struct module_search *search, uintptr_t module,
                          struct dict_reader *reader)
{
    struct instance_layout layout = instance_layout_of(peek_field(module, OBJECT_TYPE));

    search->modules.text = "_modules";
    return dict_open(reader, instance_attribute(module, &layout, &search->modules));
}

static void make_link(const struct module_search *search, const struct search_step *last,
                      struct module_link *link)
{
    uintptr_t keys[DEEPEST];

    for (const struct search_step *step = last; step->depth; step = &search->queue[step->parent])
        keys[step->depth - 1] = step->item.key;

    char *end = strings_put_dotted(link->name, keys, last->depth, sizeof link->name);
    link->length = (uint8_t)(end - link->name);
    link->slot = last->item.slot;
    link->key = last->item.key;
}

/* NULL if all have been read. */
static struct search_step *next_step(struct module_search *search, size_t queued)
{
    struct search_step *best = search->queue;

    for (struct search_step *step = best; step < search->queue + queued; step++)
        if (step->rank < best->rank)
            best = step;
    return best->rank == UINT32_MAX ? NULL : best;
}

bool module_search(struct module_search *search, uintptr_t ancestor, uintptr_t module, int *budget,
                   struct module_link *link)
{
    struct search_step *parent = search->queue;
    struct dict_item items[DICT_BATCH];
    struct dict_reader reader;
    size_t queued = 1;

    *parent = (struct search_step){.item.value = ancestor};
    do {
        struct search_step step = {.parent = (uint16_t)(parent - search->queue),
                                   .depth = parent->depth + 1,
                                   .rank = parent->rank};

        parent->rank = UINT32_MAX;
        if (!open_children(search, parent->item.value, &reader))
            continue;
        step.rank += (uint32_t)reader.count;
        for (size_t count; (count = dict_read(&reader, items));) {
            for (size_t i = 0; i < count; i++) {
                step.item = items[i];
                if (items[i].value == module) {
                    make_link(search, &step, link);
                    return true;
                }
                if (items[i].value && step.depth < DEEPEST && reader.next <= WIDEST &&
                    queued < SEARCH_QUEUE)
                    search->queue[queued++] = step;
            }
        }
    } while (--*budget > 0 && (parent = next_step(search, queued)));
    return false;
}
