#pragma once

/* What a collector can ask of an agent: through a probe's semaphore, or in RING_VARIABLE. */
enum request {
    REQUEST_ALL = 1 << 0,
    REQUEST_TIMELINE = 1 << 1,
    REQUEST_PC_SAMPLING = 1 << 2,
};
