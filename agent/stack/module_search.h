/* Finds a PyTorch module among the descendants of another, through their `_modules` dicts. */
#pragma once

#include "agent/stack/python_objects.h"

enum {
    MODULE_NAME_MAX = 96,
    SEARCH_QUEUE = 512,
};

/* Working space. */
struct module_search {
    struct attribute_name modules;
    struct search_step {
        struct dict_item item;
        uint16_t parent, depth;
        uint32_t rank; /* the lowest is read next; UINT32_MAX once it has been */
    } queue[SEARCH_QUEUE];
};

struct module_link {
    uintptr_t slot, key; /* of the module in its parent's dict, as struct dict_item has them */
    uint8_t length;
    char name[MODULE_NAME_MAX]; /* dotted, and relative to the ancestor */
};

/*
 * Takes near descendants first, and those in long lists last. Each module whose children are read
 * costs one of `budget`, but the ancestor's own children are always read.
 */
bool module_search(struct module_search *search, uintptr_t ancestor, uintptr_t module, int *budget,
                   struct module_link *link);
