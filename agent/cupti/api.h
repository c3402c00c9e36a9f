/* CUPTI's functions. Only files in this folder may include this header, and so call CUPTI. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/cupti_abi.h"
#include "common/cupti_pc_abi.h"
#include "common/cupti_quirks.h"

struct cupti_library {
#define DECLARE_FUNCTION(name, parameters) int(*name) parameters; // NOLINT(bugprone-macro-paren*)
    CUPTI_FUNCTIONS(DECLARE_FUNCTION)
    CUPTI_PC_FUNCTIONS(DECLARE_FUNCTION)
    int (*GetGraphExecId)(const void *graph, uint32_t *id); /* NULL before CUPTI 12.3 */

    void *handle; /* from dlopen */
    uint32_t version;
};

#define CUPTI_CURE                                                                                 \
    "install the CUPTI that goes with the driver (the CUDA toolkit has it, and so has pip's "      \
    "nvidia-cuda-cupti) and set GPUTAP_CUPTI_PATH to it"

/* NVIDIA's name for a result. */
const char *cupti_result_name(const struct cupti_library *cupti, int result);

/* Says that the function failed, and what to do about it. */
void cupti_explain(const struct cupti_library *cupti, int result, const char *function, char *why,
                   size_t size);

/* Returns 0 for CUPTI_OK. Any other result is a fault, explained with its cure, and -EIO. */
int cupti_check(const struct cupti_library *cupti, int result, const char *function);

#define CUPTI_CALL(cupti, name, ...) cupti_check(cupti, (cupti)->name(__VA_ARGS__), "cupti" #name)

static inline bool has_quirk(const struct cupti_library *cupti, unsigned quirks)
{
    return cupti_has_quirk(cupti->version, quirks);
}
