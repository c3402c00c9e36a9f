/* Programs on the simulator that are injected into. Each ends with status 1 if it notices. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "common/base.h"
#include "tests/sim/lives.h"

extern atomic_bool is_stopping; /* set by SIGTERM */

/* Prints the line that a test waits for. */
void announce(void);

void spin_with_every_register_set(void);
void storm(void);
void busy_storm(void); /* in which no thread waits, so that a running one must be borrowed */
void wait_in(const char *call);
