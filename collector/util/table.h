/*
 * A hash table that gives each distinct key the next id, from 0, and a zeroed value of a fixed
 * size. Nothing is removed. Adding may move keys and values, so keep ids and not pointers.
 */
#pragma once

#include "collector/util/vec.h"

#define NO_ID UINT32_MAX

struct table_entry {
    uint64_t key_offset;
    uint32_t key_size, hash;
};

/* Set `value_size`, and leave the rest zero. */
struct table {
    size_t value_size;
    struct ids slots;
    VEC(struct table_entry) entries;
    struct bytes keys, values;
};

uint32_t table_find(const struct table *table, const void *key, size_t size); /* or NO_ID */
uint32_t table_intern(struct table *table, const void *key, size_t size);
void table_free(struct table *table); /* which leaves it empty and ready for use */

/* The seed is random, so that a profiled program cannot choose keys that collide. */
uint64_t table_hash(const void *key, size_t size);

static inline uint32_t table_count(const struct table *table)
{
    return (uint32_t)table->entries.count;
}

/* Aligned for any struct, and followed by a NUL, so a key can be a string. */
static inline const void *table_key(const struct table *table, uint32_t id)
{
    return table->keys.at + table->entries.at[id].key_offset;
}

static inline size_t table_key_size(const struct table *table, uint32_t id)
{
    return table->entries.at[id].key_size;
}

static inline void *table_value(const struct table *table, uint32_t id)
{
    return table->values.at + id * table->value_size;
}

/* Finds or adds the key, and returns its value. */
static inline void *table_get(struct table *table, const void *key, size_t size)
{
    return table_value(table, table_intern(table, key, size));
}

#define table_each(id, table) for (uint32_t(id) = 0; (id) < table_count(table); (id)++)
