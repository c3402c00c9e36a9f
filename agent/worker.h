/* The worker is the agent's main thread. It ticks every 100 ms, and does the last flush at exit. */
#pragma once

/* Starts collecting at once if a collector is waiting, and then starts the thread. */
void worker_start(void);
