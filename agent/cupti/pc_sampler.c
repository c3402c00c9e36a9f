#include "agent/cupti/pc_sampler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/base/options.h"
#include "agent/cupti/state.h"
#include "common/base.h"

enum {
    MOST_LISTED = 4 * MOST_REASONS,
    HARDWARE_BUFFER_MB = 32, /* CUPTI's own default is 512 */
    WORKER_SLEEP_MS = 20,
};

struct pc_table {
    struct cupti_pc_data data;
    struct cupti_pc pcs[PCS_AT_ONCE];
    struct cupti_pc_stall stalls[PCS_AT_ONCE][MOST_REASONS];
};

struct pc_buffers {
    struct pc_table fetched, leftover; /* CUPTI fills the second when it is disabled */
    struct pc_reasons reasons;
    char listed[MOST_LISTED][CUPTI_PC_REASON_NAME_BYTES];
    uint32_t chosen[MOST_REASONS], chosen_count;
};

#define CALL_ON(sampler, call) ((struct cupti_pc_call){sizeof(call), NULL, (sampler)->context})

static void reset_table(struct pc_table *table)
{
    table->data = (struct cupti_pc_data){sizeof table->data, PCS_AT_ONCE, .pcs = table->pcs};
    for (size_t i = 0; i < PCS_AT_ONCE; i++)
        table->pcs[i] = (struct cupti_pc){sizeof *table->pcs, .stalls = table->stalls[i]};
}

/* The other reasons count the same samples again: as a total, or where nothing was issued. */
static bool is_stall(const char *reason)
{
    return strstr(reason, "_stalled_") && !strstr(reason, "_not_issued");
}

static int choose_reasons(const struct cupti_library *cupti, struct pc_sampler *sampler)
{
    struct pc_buffers *buffers = sampler->buffers;
    struct pc_reasons *reasons = &buffers->reasons;
    char *names[MOST_LISTED];
    __u32 indices[MOST_LISTED];
    size_t count = 0;

    for (size_t i = 0; i < MOST_LISTED; i++)
        names[i] = buffers->listed[i];

    struct cupti_pc_count_reasons counting = {CALL_ON(sampler, counting), &count};
    int result = cupti->PCSamplingGetNumStallReasons(&counting);
    struct cupti_pc_list_reasons listing = {CALL_ON(sampler, listing), MIN(count, MOST_LISTED),
                                            indices, names};
    result = result ?: cupti->PCSamplingGetStallReasons(&listing);

    buffers->chosen_count = 0;
    for (size_t i = 0; !result && i < listing.count && buffers->chosen_count < MOST_REASONS; i++) {
        if (indices[i] >= MOST_REASONS)
            continue;
        snprintf(reasons->names[indices[i]], sizeof *reasons->names, "%s", names[i]);
        reasons->count = MAX(reasons->count, indices[i] + 1);
        reasons->is_sampled[indices[i]] = is_stall(names[i]);
        if (is_stall(names[i]))
            buffers->chosen[buffers->chosen_count++] = indices[i];
    }
    return result;
}

static int configure(const struct cupti_library *cupti, struct pc_sampler *sampler, bool is_idle)
{
    struct pc_buffers *buffers = sampler->buffers;
    struct cupti_pc_setting in_use = {.attribute = CUPTI_PC_PERIOD};
    struct cupti_pc_setting settings[] = {
        {CUPTI_PC_PERIOD, .values = {options.pc_factor}},
        {CUPTI_PC_REASONS, .values = {buffers->chosen_count, (uintptr_t)buffers->chosen}},
        {CUPTI_PC_HARDWARE_BUFFER,
         .values = {(__u64)(options.pc_buffer_mb ?: HARDWARE_BUFFER_MB) << 20}},
        {CUPTI_PC_MODE, .values = {CUPTI_PC_CONTINUOUS}},
        {CUPTI_PC_AWAIT_START, .values = {is_idle}},
        {CUPTI_PC_DATA_BUFFER, .values = {(uintptr_t)&buffers->leftover.data}},
        {CUPTI_PC_WORKER_SLEEP_MS, .values = {WORKER_SLEEP_MS}},
    };
    struct cupti_pc_configure setting = {CALL_ON(sampler, setting), COUNT_OF(settings), settings};
    struct cupti_pc_configure getting = {CALL_ON(sampler, getting), 1, &in_use};
    int result = cupti->PCSamplingSetConfigurationAttribute(&setting);

    for (size_t i = 0; i < COUNT_OF(settings); i++)
        result = result ?: settings[i].result;
    result = result ?: cupti->PCSamplingGetConfigurationAttribute(&getting);
    sampler->factor = (uint32_t)in_use.values[0];
    return result;
}

int pc_sampler_enable(struct cupti_session *session, struct pc_sampler *sampler, bool is_idle)
{
    const struct cupti_library *cupti = session->cupti;
    struct cupti_pc_call call = CALL_ON(sampler, call);

    sampler->buffers = sampler->buffers ?: memory_reserve(sizeof *sampler->buffers);
    if (!sampler->buffers)
        return CUPTI_E_NO_MEMORY;
    sampler->reasons = &sampler->buffers->reasons;
    reset_table(&sampler->buffers->fetched);
    reset_table(&sampler->buffers->leftover);

    int result =
        cupti->GetDeviceId(sampler->context, &sampler->device) ?: cupti->PCSamplingEnable(&call);
    sampler->is_on = result == CUPTI_OK;
    return result ?: choose_reasons(cupti, sampler) ?: configure(cupti, sampler, is_idle);
}

int pc_sampler_disable(struct cupti_session *session, struct pc_sampler *sampler)
{
    struct cupti_pc_call call = CALL_ON(sampler, call);

    sampler->is_on = false;
    return session->cupti->PCSamplingDisable(&call);
}

const struct cupti_pc_data *pc_sampler_fetch(struct cupti_session *session,
                                             struct pc_sampler *sampler)
{
    struct cupti_pc_data *data = &sampler->buffers->fetched.data;
    struct cupti_pc_get_data call = {CALL_ON(sampler, call), data};

    data->count = data->remaining = data->samples = data->dropped = data->unattributed = 0;
    int result = session->cupti->PCSamplingGetData(&call);
    sampler->failure = data->dropped ? CUPTI_OK : result; /* a drop fails the call too */
    data->count = MIN(data->count, PCS_AT_ONCE);
    return data;
}

void pc_sampler_explain_fetch(struct cupti_session *session, int result, char *why, size_t size)
{
    if (result == CUPTI_E_NO_MEMORY)
        snprintf(why, size,
                 "the GPU's buffer overflowed; raise PARCAGPU_PC_HW_BUFFER_MB or "
                 "PARCAGPU_SAMPLING_FACTOR");
    else
        snprintf(why, size, "reading them failed with %.50s",
                 cupti_result_name(session->cupti, result));
}

void pc_sampler_explain(struct cupti_session *session, int result, char *why, size_t size)
{
    if (result == CUPTI_E_PRIVILEGES)
        snprintf(why, size,
                 "the driver denies performance counters; load the nvidia module with "
                 "NVreg_RestrictProfilingToAdminUsers=0, or give the program CAP_SYS_ADMIN");
    else
        snprintf(
            why, size,
            "CUPTI says %.50s; it needs 12.8 Update 1 or later, and no other user of the counters",
            cupti_result_name(session->cupti, result));
}

bool cupti_cubin_crc(struct cupti_session *session, const struct cupti_module *module, __u64 *crc)
{
    struct cupti_cubin_crc call = {sizeof call, module->size, module->cubin, 0};
    bool is_known = session->cupti->GetCubinCrc(&call) == CUPTI_OK;

    *crc = call.crc;
    return is_known;
}

uint32_t cupti_source_line(struct cupti_session *session, const struct cupti_module *module,
                           const char *function, __u64 offset, char *path, size_t size)
{
    struct cupti_pc_source call = {sizeof call, module->cubin, function, module->size,
                                   .offset = offset};
    bool is_known = session->cupti->GetSassToSourceCorrelation(&call) == CUPTI_OK && call.file;

    if (is_known) {
        bool has_directory = call.directory && *call.directory && *call.file != '/';
        snprintf(path, size, "%s%s%s", has_directory ? call.directory : "",
                 has_directory ? "/" : "", call.file);
    }
    free(call.file);
    free(call.directory);
    return is_known ? call.line : 0;
}
