/* The agent's side of common/ledger.h. Without a collector that asks for one, there is none. */
#pragma once

/* Worker only, once, before any thread launches. */
void ledger_open(void);

/* Any thread: a zeroed region of the ledger, or NULL. */
void *ledger_take_region(void);
