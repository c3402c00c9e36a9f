/* Memory that the agent may use on a launching thread: no malloc, no lock and no way to crash. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed pages that take no memory until they are touched. NULL on failure. */
void *memory_reserve(size_t size);

/* For memory from elsewhere that will hold pointers to the heap. */
void memory_note_pointers(const void *memory, size_t size);

/*
 * Copies this process's memory without faulting, and returns how many bytes were readable.
 * Where seccomp denies process_vm_readv, it returns 0 and peek_works() turns false.
 */
size_t peek(void *to, const void *from, size_t size);
bool peek_works(void);

/* A lock-free pool of equal items. It hands out the last one freed, to keep few pages in use. */
struct pool {
    char *items;
    _Atomic uint32_t *next;
    size_t item_size;
    uint32_t capacity;
    _Atomic uint32_t touched; /* items below this index have been handed out at some time */
    _Atomic uint32_t in_use;
    _Atomic uint64_t free_list; /* a change count above, and index + 1 below */
};

int pool_init(struct pool *pool, size_t item_size, uint32_t capacity);
void pool_free(struct pool *pool);  /* accepts a pool whose pool_init failed, or all zero */
void *pool_take(struct pool *pool); /* NULL when all are in use */
void pool_give(struct pool *pool, void *item);
bool pool_owns(const struct pool *pool, const void *item);

static inline void *pool_item(const struct pool *pool, uint32_t index)
{
    return pool->items + index * pool->item_size;
}
