/*
 * The tracing of copies and memsets, which long windows need: a timeline shows them, and CUPTI
 * leaks at each traced replay of such a node unless it traces that too.
 *
 * While it is on, every launch costs as much as a traced one. But turning it off while a transfer
 * is in flight leaves a record that never ends, and holds back all the later ones of its thread.
 */
#pragma once

#include <stdbool.h>

/* Worker only. */
int transfers_start(void);
bool transfers_are_traced(void);

/* Call at each tick while they are not needed. It turns them off once none is in flight. */
void transfers_wind_down(void);
