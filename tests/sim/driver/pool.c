#include <stdlib.h>

#include "tests/sim/driver/gpu.h"

void *pool_take(struct pool *pool)
{
    driver_lock();

    struct pooled *object = pool->free;
    if (object) {
        pool->free = object->next_free;
    } else {
        object = calloc(1, pool->object_size);
        if (object) {
            object->next = pool->all;
            pool->all = object;
        }
    }
    if (object)
        object->is_live = true;
    driver_unlock();
    return object;
}

void pool_give(struct pool *pool, struct pooled *object)
{
    driver_lock();
    object->is_live = false;
    object->next_free = pool->free;
    pool->free = object;
    driver_unlock();
}
