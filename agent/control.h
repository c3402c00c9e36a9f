/*
 * The agent's state machine: it follows the collectors' requests from Dormant to Collecting and
 * Resting, and opens CUPTI's session when the first comes. Worker only, except that control_start
 * runs in cuInit, before the worker exists.
 */
#pragma once

/*
 * Starts collecting at once if a collector is waiting. `after_cupti_starts` is called each time
 * that CUPTI has been started.
 */
void control_start(void (*after_cupti_starts)(void));

/* Sends what the sources have, and the status; then acts on the present requests. */
void control_tick(void);

/* The process is exiting, or there will be no worker: sends what is left, and the last status. */
void control_end(void);
