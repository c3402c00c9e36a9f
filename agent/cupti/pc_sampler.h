/*
 * CUPTI's PC sampling on one CUDA context, in the continuous mode in which kernels overlap as
 * usual. One thread at a time may use a sampler. Functions that return an int return CUPTI's
 * result.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/cupti_abi.h"
#include "common/cupti_pc_abi.h"

struct cupti_session;

enum {
    MOST_REASONS = 64, /* Parca's collector reads this many, in the table and at each instruction */
    PCS_AT_ONCE = 2048,
};

/* The stall reasons, by CUPTI's index. */
struct pc_reasons {
    uint32_t count;
    char names[MOST_REASONS][CUPTI_PC_REASON_NAME_BYTES];
    bool is_sampled[MOST_REASONS];
};

struct pc_sampler {
    void *context;
    struct pc_buffers *buffers; /* CUPTI keeps pointers into them, so they are never freed */
    const struct pc_reasons *reasons;
    uint32_t device, factor; /* the factor that CUPTI says is in use */
    bool is_on;
    int failure; /* CUPTI's result for the last fetch, if that lost samples and did not count them
                  */
};

/* An idle sampler takes no samples, but CUPTI learns the code that is loaded meanwhile. */
int pc_sampler_enable(struct cupti_session *session, struct pc_sampler *sampler, bool is_idle);
int pc_sampler_disable(struct cupti_session *session, struct pc_sampler *sampler);

/* The next samples, which last until the next call. More are waiting if `remaining` is not 0. */
const struct cupti_pc_data *pc_sampler_fetch(struct cupti_session *session,
                                             struct pc_sampler *sampler);

/* Says why a fetch failed with this result. */
void pc_sampler_explain_fetch(struct cupti_session *session, int result, char *why, size_t size);

/* Says why CUPTI gave this result, and what to do about it. */
void pc_sampler_explain(struct cupti_session *session, int result, char *why, size_t size);

/* Any thread. The checksum by which samples name a module's code. */
bool cupti_cubin_crc(struct cupti_session *session, const struct cupti_module *module, __u64 *crc);

/* Any thread. Returns an instruction's line and writes its file's path, or else returns 0. */
uint32_t cupti_source_line(struct cupti_session *session, const struct cupti_module *module,
                           const char *function, __u64 offset, char *path, size_t size);
