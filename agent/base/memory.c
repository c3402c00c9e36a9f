#include "agent/base/memory.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

/* A program built with LeakSanitizer fails at exit unless that is told where our pointers are. */
__attribute__((weak, visibility("default"))) void
note_leak_roots(const void *memory, size_t size) __asm__("__lsan_register_root_region");

static atomic_bool peek_denied;

void memory_note_pointers(const void *memory, size_t size)
{
    if (note_leak_roots)
        note_leak_roots(memory, size);
}

void *memory_reserve(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_NOHUGEPAGE); /* or touching one byte would cost 2 MB */
    memory_note_pointers(memory, size);
    return memory;
}

size_t peek(void *to, const void *from, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)from, size};
    /* The thread's id, since the process's no longer works once the main thread has exited. */
    ssize_t copied = peek_denied ? 0 : process_vm_readv(gettid(), &local, 1, &remote, 1, 0);

    if (copied < 0 && (errno == EPERM || errno == ENOSYS))
        peek_denied = true;
    return copied < 0 ? 0 : (size_t)copied;
}

bool peek_works(void)
{
    return !peek_denied;
}

int pool_init(struct pool *pool, size_t item_size, uint32_t capacity)
{
    char *memory = memory_reserve((item_size + sizeof *pool->next) * capacity);

    if (!memory)
        return -ENOMEM;
    pool->items = memory;
    pool->next = (void *)(memory + item_size * capacity);
    pool->item_size = item_size;
    pool->capacity = capacity;
    return 0;
}

void pool_free(struct pool *pool)
{
    if (pool->items)
        munmap(pool->items, (pool->item_size + sizeof *pool->next) * pool->capacity);
    *pool = (struct pool){0};
}

static uint64_t relink(uint64_t head, uint32_t first)
{
    return ((head >> 32) + 1) << 32 | first;
}

void *pool_take(struct pool *pool)
{
    uint64_t head = pool->free_list;

    while ((uint32_t)head) {
        uint32_t index = (uint32_t)head - 1;
        if (atomic_compare_exchange_weak(&pool->free_list, &head,
                                         relink(head, pool->next[index]))) {
            pool->in_use++;
            return pool_item(pool, index);
        }
    }
    for (uint32_t index = pool->touched; index < pool->capacity;) {
        if (atomic_compare_exchange_weak(&pool->touched, &index, index + 1)) {
            pool->in_use++;
            return pool_item(pool, index);
        }
    }
    return NULL;
}

void pool_give(struct pool *pool, void *item)
{
    uint32_t index = (uint32_t)((size_t)((char *)item - pool->items) / pool->item_size);
    uint64_t head = pool->free_list;

    pool->in_use--;
    do
        pool->next[index] = (uint32_t)head;
    while (!atomic_compare_exchange_weak(&pool->free_list, &head, relink(head, index + 1)));
}

bool pool_owns(const struct pool *pool, const void *item)
{
    return (uintptr_t)item - (uintptr_t)pool->items < pool->item_size * pool->capacity;
}
