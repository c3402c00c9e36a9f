/*
 * CUPTI's callbacks, and where each goes. Worker only.
 *
 * None is ever turned off again. Under a thread that is launching, that makes CUPTI give all its
 * later launches one correlation id, or crash; waiting for a moment between two launches is not
 * enough. So each set is turned on only when it is first needed.
 */
#pragma once

enum callback_set {
    /*
     * Every launch, from the runtime too, passes through a driver callback, so those are all that
     * counting and timing need. The runtime's cost more, and serve Parca's contract, which reports
     * a launch at the exit of its outermost call. Enable the driver's first.
     */
    DRIVER_LAUNCHES = 1 << 0,
    RUNTIME_LAUNCHES = 1 << 1,
    GPU_WORK_CALLS = 1 << 2, /* for the gate */
    TIMELINE_CALLS = 1 << 3,
    LOADED_CODE = 1 << 4, /* contexts, modules and stream captures, for PC sampling */
};

int callbacks_subscribe(void);

/* Takes any sets together. Repeating does nothing. */
int callbacks_enable(unsigned sets);
