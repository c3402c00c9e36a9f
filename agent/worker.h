/* The agent's one thread. It watches the semaphores and moves the agent between its states. */
#pragma once

/* Starts collecting at once if a collector is waiting, and then starts the thread. */
void worker_start(void);
