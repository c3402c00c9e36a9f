/* Starts a detached thread of the agent's. The caller has every signal blocked, and so has it. */
#pragma once

#define WORKER_NAME "gputap"
#define DEPUTY_NAME "gputap-deputy"

/* Returns 0 or an error number. */
int own_thread_start(void *(*function)(void *), void *argument);
