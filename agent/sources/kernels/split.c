#include "agent/sources/kernels/split.h"

#include <stdlib.h>

#include "agent/output/kernel.h"
#include "common/hash.h"

enum {
    MOST_NODES = 1 << 20, /* of 88 bytes */
    FIRST_CAPACITY = 16,
};

static struct split_node *slot_of(const struct split_table *table, uint64_t id)
{
    for (uint64_t slot = hash_mix(id, 0);; slot++) {
        struct split_node *node = &table->at[slot & (table->capacity - 1)];

        if (!node->order || node->id == id)
            return node;
    }
}

static void empty(struct split_table *table, size_t *nodes)
{
    *nodes -= table->capacity;
    free(table->at);
    *table = (struct split_table){0};
}

static bool grow(struct split_table *table, size_t *nodes)
{
    struct split_table larger = {NULL, table->count, 2 * table->capacity ?: FIRST_CAPACITY};

    if (*nodes + larger.capacity > MOST_NODES ||
        !(larger.at = calloc(larger.capacity, sizeof *larger.at)))
        return false;
    for (const struct split_node *node = table->at; node < table->at + table->capacity; node++)
        if (node->order)
            *slot_of(&larger, node->id) = *node;
    empty(table, nodes);
    *nodes += larger.capacity;
    *table = larger;
    return true;
}

void split_add(struct split *split, const struct cupti_kernel *kernel, double ns, size_t *nodes)
{
    struct split_table *table = &split->traced;

    split->has_overflowed |= table->count >= table->capacity / 8 * 7 && !grow(table, nodes);
    if (split->has_overflowed)
        return;

    struct split_node *node = slot_of(table, kernel->graph_node_id);
    if (!node->order)
        *node =
            (struct split_node){kernel->graph_node_id, ++table->count,
                                .kernel = kernel_as_message(kernel, name_of_record(kernel->name))};
    node->runs++;
    node->ns += ((float)ns - node->ns) / node->runs;
}

bool split_finish(struct split *split, uint64_t launches, size_t *nodes)
{
    struct split_table *traced = &split->traced;
    struct split_node *known =
        split->has_overflowed || !traced->count ? NULL : calloc(traced->count, sizeof *known);

    for (uint32_t i = 0; known && i < traced->capacity; i++) {
        if (traced->at[i].order) {
            known[traced->at[i].order - 1] = traced->at[i];
            known[traced->at[i].order - 1].runs /= (float)launches;
        }
    }
    if (known) {
        empty(&split->known, nodes);
        split->known = (struct split_table){known, traced->count, traced->count};
        *nodes += traced->count;
    }
    empty(traced, nodes);
    split->has_overflowed = false;
    return known;
}

void split_free(struct split *split, size_t *nodes)
{
    empty(&split->known, nodes);
    empty(&split->traced, nodes);
}
