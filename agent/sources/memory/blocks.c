#include "agent/sources/memory/blocks.h"

#include "common/base.h"
#include "common/hash.h"

enum {
    MOST_BLOCKS = 1 << 18
};

/* A tensor may begin at the same address as the cache's block that it is a part of. */
enum key_kind {
    BY_ADDRESS,
    BY_TENSOR,
    BY_HANDLE,
    BY_MAPPING,
};

struct block {
    struct block *next; /* in its bucket */
    uint64_t key, bytes;
    enum key_kind kind;
    uint32_t references;   /* a mapping is one, and so is each retention of a handle */
    struct holder *holder; /* NULL for a mapping */
    uint64_t handle;       /* that a mapping shows */
    const void *context;   /* whose end frees it, or NULL */
};

/* The pointer to the block, or else the NULL at its bucket's end. */
static struct block **link_to(struct blocks *blocks, enum key_kind kind, uint64_t key)
{
    struct block **link = &blocks->buckets[hash_mix(key, kind) % COUNT_OF(blocks->buckets)];

    while (*link && ((*link)->key != key || (*link)->kind != kind))
        link = &(*link)->next;
    return link;
}

static void drop(struct blocks *blocks, struct holders *holders, struct block **link)
{
    struct block *block = *link;

    if (block->holder)
        holders_add(holders, block->holder, -(int64_t)block->bytes);
    *link = block->next;
    pool_give(&blocks->pool, block);
}

static void release(struct blocks *blocks, struct holders *holders, enum key_kind kind,
                    uint64_t key)
{
    struct block **link = link_to(blocks, kind, key);

    if (*link && !--(*link)->references)
        drop(blocks, holders, link);
}

/* A key that is there already was freed unseen. */
static bool insert(struct blocks *blocks, struct holders *holders, struct block block)
{
    struct block **link = link_to(blocks, block.kind, block.key);

    if (*link)
        drop(blocks, holders, link);
    if (!blocks->pool.items && pool_init(&blocks->pool, sizeof block, MOST_BLOCKS))
        return false;

    struct block *kept = pool_take(&blocks->pool);
    if (!kept)
        return false;
    *kept = block;
    kept->next = *link;
    kept->references = 1;
    *link = kept;
    return true;
}

bool blocks_add(struct blocks *blocks, struct holders *holders, const struct memory_call *call,
                struct holder *holder)
{
    struct block block = {.key = call->address,
                          .bytes = call->bytes,
                          .holder = holder,
                          .kind = call->is_tensor ? BY_TENSOR : BY_ADDRESS,
                          .context = call->is_pooled ? NULL : call->context};

    if (call->action == MEMORY_CREATE) {
        block.kind = BY_HANDLE;
        block.key = call->handle;
    }
    if (!insert(blocks, holders, block))
        return false;
    holders_add(holders, holder, (int64_t)call->bytes);
    return true;
}

/* One call may unmap several mappings that lie side by side. */
static void unmap(struct blocks *blocks, struct holders *holders, uint64_t address, uint64_t bytes)
{
    struct block **link;

    for (uint64_t done = 0;
         done < bytes && *(link = link_to(blocks, BY_MAPPING, address + done));) {
        uint64_t handle = (*link)->handle;

        done += (*link)->bytes;
        drop(blocks, holders, link);
        release(blocks, holders, BY_HANDLE, handle);
    }
}

static void end_context(struct blocks *blocks, struct holders *holders,
                        const struct memory_call *call)
{
    for (size_t i = 0; blocks->pool.in_use && i < COUNT_OF(blocks->buckets); i++) {
        for (struct block **link = &blocks->buckets[i]; *link;) {
            const struct block *block = *link;

            if (block->context && (call->context ? block->context == call->context
                                                 : block->holder->key.device == call->device))
                drop(blocks, holders, link);
            else
                link = &(*link)->next;
        }
    }
}

static void retain(struct blocks *blocks, struct holders *holders, const struct memory_call *call)
{
    struct block *block = *link_to(blocks, BY_HANDLE, call->handle);
    struct block mapping = {
        .key = call->address, .bytes = call->bytes, .kind = BY_MAPPING, .handle = call->handle};

    if (block && (call->action == MEMORY_RETAIN || insert(blocks, holders, mapping)))
        block->references++;
}

void blocks_change(struct blocks *blocks, struct holders *holders, const struct memory_call *call)
{
    if (call->action == MEMORY_FREE)
        release(blocks, holders, call->is_tensor ? BY_TENSOR : BY_ADDRESS, call->address);
    else if (call->action == MEMORY_RELEASE)
        release(blocks, holders, BY_HANDLE, call->handle);
    else if (call->action == MEMORY_RETAIN || call->action == MEMORY_MAP)
        retain(blocks, holders, call);
    else if (call->action == MEMORY_UNMAP)
        unmap(blocks, holders, call->address, call->bytes);
    else if (call->action == MEMORY_END_CONTEXT)
        end_context(blocks, holders, call);
}

void blocks_clear(struct blocks *blocks)
{
    if (blocks->pool.items)
        memset(blocks->buckets, 0, sizeof blocks->buckets);
    pool_free(&blocks->pool);
}
