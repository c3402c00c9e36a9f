/* The agent's side of common/ledger.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LEDGER_STEP_BYTES = 64 << 10 /* a region's pages are taken so many at a time */
};

/* Worker only, once, before any launch is counted. */
void ledger_open(void);

/* Worker only. 0 if there is no ledger. */
uintptr_t ledger_address(void);

/* Any thread. Room for one thread's sites, whose first step has its pages; or NULL. */
void *ledger_take_region(void);

/* A shortage of shared memory is an error here, and would be a SIGBUS at the first touch. */
bool ledger_take_pages(void *memory, size_t size);
