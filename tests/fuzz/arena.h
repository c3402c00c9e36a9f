/*
 * The memory of a made-up process, for the fuzzers of the stack walkers. It lies at a fixed
 * address, so an input can hold pointers into it. Its even pages are readable, and touching an odd
 * one faults. seeds.py has the same numbers.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    ARENA = 0x60000000,
    PAGE = 4096,
    READABLE_PAGES = 4,
};

static inline uintptr_t arena_page(unsigned number)
{
    return ARENA + (uintptr_t)number * PAGE;
}

/*
 * Takes `settings` from the input's start, with zeros for what is missing. The rest is a list of
 * writes into the cleared arena: two bytes of offset among the readable pages, one of size, and the
 * bytes.
 */
void arena_fill(const uint8_t *data, size_t size, void *settings, size_t settings_size);

/* The agent's files are compiled to call this in place of dlsym. Each target has its own. */
void *mock_dlsym(void *handle, const char *name);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
