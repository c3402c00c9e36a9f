/* Growing arrays. All zero is an empty one. Pushing may move the items. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "collector/util/alloc.h"

#define VEC_FIELDS(type)                                                                           \
    __typeof__(type) *at;                                                                          \
    size_t count, capacity

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        VEC_FIELDS(type);                                                                          \
    }

static inline __attribute__((returns_nonnull)) void *vec_grow(void *items, size_t *capacity,
                                                              size_t needed, size_t item_size)
{
    if (items && needed <= *capacity)
        return items;
    *capacity = MAX(needed, *capacity + *capacity / 2 + 4);
    return reallocate(items, *capacity, item_size);
}

#define vec_reserve(vec, needed)                                                                   \
    ((vec)->at = vec_grow((vec)->at, &(vec)->capacity, needed, sizeof(__typeof__(*(vec)->at))))

/* The value must not be read from the same vector. */
#define vec_push(vec, ...)                                                                         \
    (vec_reserve(vec, (vec)->count + 1), (vec)->at[(vec)->count++] = __VA_ARGS__)

#define vec_each(item, vec)                                                                        \
    for (__typeof__(*(vec)->at) *(item) = (vec)->at; (item) && (item) < (vec)->at + (vec)->count;  \
         (item)++)

#define vec_sort(vec, compare)                                                                     \
    ((vec)->count ? qsort((vec)->at, (vec)->count, sizeof(__typeof__(*(vec)->at)), compare)        \
                  : (void)0)

#define vec_free(vec) (free((vec)->at), (vec)->at = NULL, (vec)->count = (vec)->capacity = 0)

/* For comparison functions: -1, 0 or 1. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

struct bytes {
    VEC_FIELDS(uint8_t);
};

struct ids {
    VEC_FIELDS(uint32_t);
};

static inline void bytes_put(struct bytes *bytes, const void *data, size_t size)
{
    vec_reserve(bytes, bytes->count + size);
    if (size)
        memcpy(bytes->at + bytes->count, data, size);
    bytes->count += size;
}
