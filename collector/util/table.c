#include "collector/util/table.h"

#include <sys/auxv.h>

#include "common/hash.h"

enum {
    SHORT_KEY_BYTES = 64
};

static uint64_t seed, other_seed;

__attribute__((constructor)) static void choose_seed(void)
{
    memcpy(&seed, (const char *)getauxval(AT_RANDOM) + sizeof seed, sizeof seed);
    other_seed = hash_mix(seed, 0);
}

/* Most keys have just been written in 32-bit fields, and a wider read of those would stall. */
static inline uint64_t word_at(const uint8_t *at)
{
    uint32_t word;

    memcpy(&word, at, sizeof word);
    __asm__("" : "+r"(word));
    return word;
}

static inline uint64_t hash_of(const uint8_t *at, size_t size)
{
    uint64_t hash = seed + size, last = 0;

    for (; size >= 8; at += 8, size -= 8)
        hash += hash_mix(hash, (word_at(at) | word_at(at + 4) << 32) ^ other_seed);
    if (size >= 4) {
        last = word_at(at);
        at += 4;
        size -= 4;
    }
    while (size--)
        last = last << 8 | *at++;
    return hash_mix(hash, last ^ other_seed);
}

uint64_t table_hash(const void *key, size_t size)
{
    return hash_of(key, size);
}

static inline bool is_same(const uint8_t *a, const uint8_t *b, size_t size)
{
    uint64_t difference = 0;

    if (size % 4 || size > SHORT_KEY_BYTES)
        return memcmp(a, b, size) == 0;
    for (size_t at = 0; at < size; at += 4)
        difference |= word_at(a + at) ^ word_at(b + at);
    return !difference;
}

/*
 * A slot holds an id plus 1, or 0 if it is empty. Returns the key's slot, or the one it would take.
 */
static inline uint32_t *find_slot(const struct table *table, const void *key, size_t size,
                                  uint32_t hash)
{
    size_t mask = table->slots.count - 1;

    for (size_t index = hash & mask;; index = (index + 1) & mask) {
        uint32_t *slot = &table->slots.at[index];
        if (!*slot)
            return slot;

        const struct table_entry *entry = &table->entries.at[*slot - 1];
        if (entry->hash == hash && entry->key_size == size &&
            is_same(table->keys.at + entry->key_offset, key, size))
            return slot;
    }
}

static void grow(struct table *table)
{
    size_t count = MAX(2 * table->slots.count, 16);

    free(table->slots.at);
    table->slots = (struct ids){allocate(count, sizeof(uint32_t)), count, count};
    table_each (id, table) {
        size_t index = table->entries.at[id].hash & (count - 1);
        while (table->slots.at[index])
            index = (index + 1) & (count - 1);
        table->slots.at[index] = id + 1;
    }
}

uint32_t table_find(const struct table *table, const void *key, size_t size)
{
    if (!table->slots.count)
        return NO_ID;
    return *find_slot(table, key, size, (uint32_t)hash_of(key, size)) - 1;
}

static void put_zeros(struct bytes *bytes, size_t count)
{
    vec_reserve(bytes, bytes->count + count);
    memset(bytes->at + bytes->count, 0, count);
    bytes->count += count;
}

uint32_t table_intern(struct table *table, const void *key, size_t size)
{
    uint32_t hash = (uint32_t)hash_of(key, size);

    if (2 * table->entries.count >= table->slots.count)
        grow(table);

    uint32_t *slot = find_slot(table, key, size, hash);
    if (!*slot) {
        vec_push(&table->entries, (struct table_entry){table->keys.count, (uint32_t)size, hash});
        bytes_put(&table->keys, key, size);
        put_zeros(&table->keys, sizeof(uint64_t) - size % sizeof(uint64_t));
        put_zeros(&table->values, table->value_size);
        *slot = table_count(table);
    }
    return *slot - 1;
}

void table_free(struct table *table)
{
    vec_free(&table->slots);
    vec_free(&table->entries);
    vec_free(&table->keys);
    vec_free(&table->values);
}
