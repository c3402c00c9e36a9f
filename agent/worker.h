/* The worker is the agent's main thread. It ticks every 100 ms, and does the last flush at exit. */
#pragma once

#include <stdbool.h>

/* Calls control_start, and then starts the thread. */
void worker_start(bool is_late);
