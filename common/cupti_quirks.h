/* What each version of CUPTI can do safely. The agent and `gputap doctor` both go by this table. */
#pragma once

#include <stdbool.h>

enum cupti_quirk {
    QUIRK_UNSUPPORTED = 1 << 0,
    QUIRK_CRASHES_ON_LATE_START = 1 << 1,   /* in a program that already uses CUDA */
    QUIRK_FAILS_THREADED_GRAPHS = 1 << 2,   /* CUDA error 719, if several threads launch graphs */
    QUIRK_CANNOT_STOP_TRACING = 1 << 3,     /* a hang, or error 719 at the next graph launch */
    QUIRK_LEAKS_AT_TRANSFER_NODES = 1 << 4, /* at each traced replay, unless transfers are traced */
    QUIRK_LEAKS_AT_EAGER_LAUNCHES = 1 << 5, /* of a thread that made a graph with transfer nodes */
    QUIRK_LEAKS_PER_THREAD_BUFFERS = 1 << 6, /* 80 bytes for each, unless threads share them */
    QUIRK_LACKS_RUNTIME_13_CALLS = 1 << 7,   /* their callback ids are refused */
    QUIRK_CANNOT_VISIT = 1 << 8,             /* it is not known to survive cuptiFinalize */
};

/* `version` is from cupti_true_version. True if that CUPTI has any of `quirks`. */
bool cupti_has_quirk(unsigned version, unsigned quirks);

/* The version as NVIDIA's release notes name it. Returns `name`. */
const char *cupti_version_name(unsigned version, char name[static 32]);
