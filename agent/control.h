/*
 * The agent's state machine: it follows the collectors' requests from Dormant to Collecting and
 * Resting. Worker only, except that control_start runs before the worker exists.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * In cuInit, it starts collecting at once if a collector is waiting. With `is_late` the program is
 * using CUDA already, so that is left to the worker, which can hold the program's threads.
 * `after_cupti_starts` is called each time that CUPTI has been loaded or started, and `before_exit`
 * when the front sees a call of _exit.
 */
void control_start(bool is_late, void (*after_cupti_starts)(void), void (*before_exit)(void));

/*
 * A tick, every 100 ms, sends what the sources have and the status, and acts on the requests. Steps
 * in between only tend a visit.
 */
uint64_t control_next_ns(void);
void control_step(void);

/* After control_start and a fault: there will be no worker. */
void control_give_up(void);

/* The process is exiting: sends what is left, and the last status. */
void control_end(void);
