/* The CUPTI that this process uses, loaded when a collector first attaches. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/cupti_abi.h"
#include "common/cupti_pc_abi.h"

struct cupti {
#define DECLARE_FUNCTION(name, parameters) int(*name) parameters; // NOLINT(bugprone-macro-paren*)
    CUPTI_FUNCTIONS(DECLARE_FUNCTION)
    CUPTI_PC_FUNCTIONS(DECLARE_FUNCTION)
    int (*GetGraphExecId)(const void *graph, uint32_t *id); /* NULL before CUPTI 12.3 */

    void *subscriber;
    uint32_t version;
    bool simulated;
};

extern struct cupti cupti;

/* Fills `cupti` in, or raises a fault. */
int cupti_load(void);

/* Returns 0 for CUPTI_OK. Any other result is a fault, explained with its cure, and -EIO. */
int cupti_check(int result, const char *function);

#define CUPTI_CALL(name, ...) cupti_check(cupti.name(__VA_ARGS__), "cupti" #name)
