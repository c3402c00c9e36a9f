#include "collector/advice/stalls.h"

#include <string.h>

#include "common/base.h"

static const struct stall_advice reasons[] = {
    {"long_scoreboard", "waiting for global or local memory",
     "Coalesce accesses, reuse data from shared memory, and keep more loads in flight."},
    {"short_scoreboard", "waiting for shared memory or a special function",
     "Avoid bank conflicts, and keep reused values in registers."},
    {"barrier", "waiting for other warps at a barrier",
     "Even out the work before __syncthreads(), or use smaller blocks."},
    {"math_pipe_throttle", "waiting for a busy arithmetic unit",
     "Do less arithmetic, use lower precision, or move it to the tensor cores."},
    {"wait", "waiting for the result of an arithmetic instruction",
     "Interleave independent operations, unroll, or raise occupancy."},
    {"selected", "running", ""},
    {"not_selected", "ready, while another warp ran",
     "There are warps to spare; fewer instructions are the only gain."},
    {"lg_throttle", "waiting to issue a global or local access",
     "Use fewer, wider accesses, and check for register spills."},
    {"mio_throttle", "waiting to issue a shared-memory or special instruction",
     "Use fewer, wider shared-memory accesses."},
    {"tex_throttle", "waiting to issue a texture or double-precision instruction",
     "Use fewer texture fetches, or single precision."},
    {"membar", "waiting at a memory fence", "Use fewer fences, or ones of narrower scope."},
    {"branch_resolving", "waiting for a branch's target",
     "Unroll short loops, and reduce divergence."},
    {"no_instructions", "waiting for instructions to be fetched",
     "Unroll and inline less; in a very short kernel, fuse it with others."},
    {"imc_miss", "waiting for constants or parameters",
     "Usual at a kernel's start: give each launch more work."},
    {"dispatch_stall", "held back by the dispatcher", "Vary the mix of instructions."},
    {"drain", "waiting for its stores before it exits",
     "Coalesce stores, and spread them over the kernel."},
    {"sleeping", "asleep, or waiting at an asynchronous barrier",
     "Usual in producer warps; otherwise shorten __nanosleep and polling."},
    {"gmma", "waiting for the tensor cores",
     "Usual in a matrix product that is bound by arithmetic."},
    {"warpgroup_arrive", "waiting for its warp group or the tensor cores",
     "Usual in a matrix product that is bound by arithmetic."},
    {"misc", "waiting for another reason", ""},
};

struct stall_advice stall_advice(const char *cupti_name)
{
    static const char marker[] = "_stalled_";
    const char *found = strstr(cupti_name, marker),
               *id = found ? found + strlen(marker) : cupti_name;

    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (strcmp(id, reasons[i].id) == 0)
            return reasons[i];
    return (struct stall_advice){id, id, ""};
}

static bool is_from_library(const char *kernel_name)
{
    static const char *const marks[] = {
        "nvjet_",    "cublas", "cudnn",   "_xmma_",  "ampere_",
        "<cutlass_", "gemv2T", "gemvx::", "ncclDev", "at::native::"};

    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strstr(kernel_name, marks[i]))
            return true;
    return false;
}

const char *stall_cure(struct stall_advice advice, const char *kernel_name, bool is_top)
{
    if (!is_from_library(kernel_name))
        return advice.cure;
    return is_top
               ? "This kernel is a library's: change its shapes, layout or precision, or fuse it."
               : "";
}
