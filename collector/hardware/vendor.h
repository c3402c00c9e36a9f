/*
 * Helper processes that call NVIDIA's libraries. Such a call can crash, or wait in the kernel for
 * good, and a thread that did would keep the collector from exiting. These helpers need the GPU's
 * device files, so they have no sandbox. They parse nothing that a job has made.
 */
#pragma once

#include "collector/util/helper.h"

enum {
    PROBLEM_BYTES = 320
};

/* The helper gets the variables that say where libraries are, and no others. 0 or -errno. */
int vendor_helper_start(struct helper *helper, const char *name);

/* The helper's first call. From then on it dies with the collector. */
void vendor_helper_begin(void);

/* Words the problem, unless there is one already. Returns false. */
PRINTF_LIKE(2) bool set_problem(char problem[static PROBLEM_BYTES], const char *format, ...);

/* Whether a library's figures may be given to a GPU. If not, it sets the problem. */
bool vendor_suits(const char *library, bool is_simulated, bool is_gpu_simulated,
                  char problem[static PROBLEM_BYTES]);
