#include "collector/profile/order.h"

enum {
    DIGIT_BITS = 11,
    DIGITS = 1 << DIGIT_BITS
};

struct keyed {
    uint64_t key;
    uint32_t index;
} __attribute__((packed, aligned(4)));

int64_t by_start(const void *item, const void *context)
{
    (void)context;
    return *(const int64_t *)item;
}

static void distribute(struct keyed *to, const struct keyed *from, size_t count, unsigned shift)
{
    size_t next[DIGITS + 1] = {0};

    for (size_t i = 0; i < count; i++)
        next[(from[i].key >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        next[digit] += next[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[next[(from[i].key >> shift) % DIGITS]++] = from[i];
}

/* NULL if the items are in order already. */
static struct keyed *sorted_keys(struct items items, sort_key *key, const void *context)
{
    int64_t least = INT64_MAX, last = INT64_MIN;
    bool is_sorted = true;
    uint64_t used_bits = 0;

    for (size_t i = 0; i < items.count; i++) {
        int64_t value = key((char *)items.at + i * items.size, context);
        is_sorted &= value >= last;
        last = value;
        least = MIN(least, value);
    }
    if (is_sorted)
        return NULL;

    struct keyed *keys = allocate(items.count, sizeof *keys),
                 *spare = allocate(items.count, sizeof *spare);
    for (size_t i = 0; i < items.count; i++) {
        keys[i] = (struct keyed){(uint64_t)key((char *)items.at + i * items.size, context) -
                                     (uint64_t)least,
                                 (uint32_t)i};
        used_bits |= keys[i].key;
    }
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        struct keyed *from = keys;
        if (!((used_bits >> shift) % DIGITS))
            continue;
        distribute(spare, from, items.count, shift);
        keys = spare;
        spare = from;
    }
    free(spare);
    return keys;
}

uint32_t *order_by(struct items items, sort_key *key, const void *context)
{
    struct keyed *keys = sorted_keys(items, key, context);
    uint32_t *order = allocate(items.count, sizeof *order);

    for (size_t i = 0; i < items.count; i++)
        order[i] = keys ? keys[i].index : (uint32_t)i;
    free(keys);
    return order;
}

/* In place, by following the cycles of the permutation. */
void sort_by(struct items items, sort_key *key, const void *context)
{
    uint32_t *order = order_by(items, key, context);
    char *at = items.at, *held = allocate(1, items.size);

    for (uint32_t first = 0; first < items.count; first++) {
        uint32_t hole = first;
        if (order[first] == first)
            continue;
        memcpy(held, at + first * items.size, items.size);
        for (uint32_t next; (next = order[hole]) != first; hole = next) {
            memcpy(at + hole * items.size, at + next * items.size, items.size);
            order[hole] = hole;
        }
        memcpy(at + hole * items.size, held, items.size);
        order[hole] = hole;
    }
    free(held);
    free(order);
}
