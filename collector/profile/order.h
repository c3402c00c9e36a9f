/* A stable radix sort. A timeline has millions of items, and qsort would take most of the time. */
#pragma once

#include "collector/util/vec.h"

typedef int64_t sort_key(const void *item, const void *context);

struct items {
    void *at;
    size_t count, size;
};

#define ITEMS(vec) ((struct items){(vec)->at, (vec)->count, sizeof *(vec)->at})

/* The items' indices in the order of their keys. The caller frees them. */
uint32_t *order_by(struct items items, sort_key *key, const void *context);

void sort_by(struct items items, sort_key *key, const void *context);

/* The key of any struct that starts with its int64_t start. */
sort_key by_start;
