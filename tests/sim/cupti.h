/* What the parts of the simulated CUPTI share. */
#pragma once

#include <stdbool.h>

#include "common/cupti_abi.h"
#include "common/cupti_pc_abi.h"

#define DECLARE(name, parameters) int cupti##name parameters;
CUPTI_FUNCTIONS(DECLARE)
CUPTI_PC_FUNCTIONS(DECLARE)

/* For what sooner or later hangs or crashes a program on a GPU. Here it does so every time. */
void harm(const char *cause);

int injected_result(const char *function);

#define MAY_FAIL()                                                                                 \
    do {                                                                                           \
        int injected = injected_result(__func__);                                                  \
        if (injected)                                                                              \
            return injected;                                                                       \
    } while (0)

bool is_pc_sampling(void);
