#include "tests/fuzz/arena.h"

#include <err.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/base/memory.h"
#include "common/base.h"

__attribute__((constructor)) static void map_arena(void)
{
    if (mmap((void *)ARENA, 2 * READABLE_PAGES * PAGE, PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != (void *)ARENA)
        err(1, "cannot map the arena");
    for (unsigned page = 0; page < READABLE_PAGES; page++)
        if (mprotect((void *)arena_page(2 * page), PAGE, PROT_READ | PROT_WRITE))
            err(1, "the arena needs pages of %d bytes", PAGE);
}

void arena_fill(const uint8_t *data, size_t size, void *settings, size_t settings_size)
{
    memset(settings, 0, settings_size);
    memcpy(settings, data, MIN(size, settings_size));
    for (unsigned page = 0; page < READABLE_PAGES; page++)
        memset((void *)arena_page(2 * page), 0, PAGE);
    for (size_t at = settings_size; at + 3 < size; at += 3 + data[at + 2]) {
        unsigned offset = (data[at] | data[at + 1] << 8) % (READABLE_PAGES * PAGE);
        size_t length = MIN(data[at + 2], size - at - 3);

        memcpy((char *)arena_page(offset / PAGE * 2) + offset % PAGE, data + at + 3,
               MIN(length, PAGE - offset % PAGE));
    }
}

/* Stands in for the agent's, and sees only the arena, so that an input always does the same. */
size_t peek(void *to, const void *from, size_t size)
{
    uintptr_t offset = (uintptr_t)from - ARENA;

    if (offset >= 2 * READABLE_PAGES * PAGE || offset / PAGE % 2)
        return 0;
    size = MIN(size, PAGE - offset % PAGE);
    memcpy(to, from, size);
    return size;
}

void *memory_reserve(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return memory == MAP_FAILED ? NULL : memory;
}
