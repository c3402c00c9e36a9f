/*
 * The simulated CUPTI's PC sampling. Every kernel spends three quarters of its time waiting for
 * memory at offset 0x100, which is line 16, and the rest at offset 0x200, past a barrier on
 * line 31.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "common/base.h"
#include "common/hash.h"
#include "tests/sim/cupti.h"
#include "tests/sim/driver.h"

#define CYCLES_PER_NS 1.98
#define MULTIPROCESSORS 132

enum reason {
    TOTAL,
    BARRIER,
    MEMORY,
    MEMORY_NOT_ISSUED,
    REASONS
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t factor;
static atomic_bool is_idle, knows_code;
static bool is_chosen[REASONS];
static struct sampled {
    const char *name;
    double samples;
} kernels[64];

bool is_pc_sampling(void)
{
    return sim_hooks.run;
}

static void sample(const struct sim_kernel *kernel, uint64_t ns)
{
    struct sampled *slot = kernels;

    if (is_idle)
        return;
    pthread_mutex_lock(&lock);
    while (slot < kernels + COUNT_OF(kernels) - 1 && slot->name && slot->name != kernel->name)
        slot++;
    slot->name = kernel->name;
    slot->samples += (double)ns * CYCLES_PER_NS * MULTIPROCESSORS / (double)(UINT64_C(1) << factor);
    pthread_mutex_unlock(&lock);
}

int cuptiPCSamplingEnable(struct cupti_pc_call *call)
{
    MAY_FAIL();
    if (call->context != sim_context(0) || is_pc_sampling())
        harm("PC sampling was enabled on no context, or twice");
    if (sim_hooks.captures)
        harm("PC sampling was enabled during a stream capture");
    pthread_mutex_lock(&lock);
    factor = 20;
    memset(kernels, 0, sizeof kernels);
    pthread_mutex_unlock(&lock);
    /* Code that first ran in a resident session, with sampling disabled, stays unnamed. */
    knows_code |= !sim_hooks.has_module || !was_tracing_turned_off;
    sim_hooks.run = sample;
    return CUPTI_OK;
}

int cuptiPCSamplingDisable(struct cupti_pc_call *call)
{
    (void)call;
    if (sim_hooks.captures)
        harm("PC sampling was disabled during a stream capture");
    sim_hooks.run = NULL;
    MAY_FAIL();
    return CUPTI_OK;
}

int cuptiPCSamplingGetNumStallReasons(struct cupti_pc_count_reasons *call)
{
    MAY_FAIL();
    *call->count = REASONS;
    return CUPTI_OK;
}

int cuptiPCSamplingGetStallReasons(struct cupti_pc_list_reasons *call)
{
    static const char *const names[] = {"sample_count", "warps_issue_stalled_barrier",
                                        "warps_issue_stalled_long_scoreboard",
                                        "warps_issue_stalled_long_scoreboard_not_issued"};

    MAY_FAIL();
    for (size_t i = 0; i < MIN(call->count, REASONS); i++) {
        call->indices[i] = (__u32)(REASONS - 1 - i);
        snprintf(call->names[i], CUPTI_PC_REASON_NAME_BYTES, "smsp__pcsamp_%s",
                 names[call->indices[i]]);
    }
    return CUPTI_OK;
}

/* SIM_PC_FACTOR stands for hardware that does not do as it is told. */
int cuptiPCSamplingSetConfigurationAttribute(struct cupti_pc_configure *call)
{
    MAY_FAIL();
    pthread_mutex_lock(&lock);
    for (const struct cupti_pc_setting *setting = call->settings;
         setting < call->settings + call->count; setting++) {
        if (setting->attribute == CUPTI_PC_AWAIT_START)
            is_idle = setting->values[0];
        if (setting->attribute == CUPTI_PC_PERIOD)
            factor = sim_setting("SIM_PC_FACTOR", setting->values[0]);
        for (size_t i = 0; setting->attribute == CUPTI_PC_REASONS && i < setting->values[0]; i++)
            is_chosen[((const __u32 *)setting->values[1])[i]] =
                true; // NOLINT(performance-no-int-to-ptr)
        if (setting->attribute == CUPTI_PC_HARDWARE_BUFFER && sim_setting("SIM_PC_VERBOSE", 0))
            fprintf(stderr, "simulated CUPTI: a hardware buffer of %llu bytes\n",
                    setting->values[0]);
    }
    pthread_mutex_unlock(&lock);
    return CUPTI_OK;
}

int cuptiPCSamplingGetConfigurationAttribute(struct cupti_pc_configure *call)
{
    MAY_FAIL();
    call->settings->values[0] = factor;
    return CUPTI_OK;
}

static void add_pc(struct cupti_pc_data *data, const struct sampled *kernel, enum reason reason,
                   __u32 samples)
{
    struct cupti_pc *pc = &data->pcs[data->count++];

    *pc = (struct cupti_pc){sizeof *pc,
                            hash_bytes(SIM_CUBIN, sizeof SIM_CUBIN, 0),
                            reason == MEMORY ? 0x100 : 0x200,
                            (__u32)(kernel - kernels),
                            .function = kernel->name,
                            .stalls = pc->stalls};
    for (enum reason each = 0; each < REASONS; each++)
        if (is_chosen[each] &&
            (each == TOTAL || each == reason || (each == MEMORY_NOT_ISSUED && reason == MEMORY)))
            pc->stalls[pc->stall_count++] = (struct cupti_pc_stall){each, samples};
    data->samples += samples;
}

int cuptiPCSamplingGetData(struct cupti_pc_get_data *call)
{
    MAY_FAIL();
    pthread_mutex_lock(&lock);
    for (struct sampled *kernel = kernels; kernel < kernels + COUNT_OF(kernels); kernel++) {
        __u32 quarter = (__u32)(kernel->samples / 4);

        if (!quarter)
            continue;
        kernel->samples -= 4.0 * quarter;
        if (!knows_code) {
            call->data->unattributed += 4 * (__u64)quarter;
            continue;
        }
        add_pc(call->data, kernel, MEMORY, 3 * quarter);
        add_pc(call->data, kernel, BARRIER, quarter);
    }
    call->data->dropped = call->data->count ? sim_setting("SIM_PC_DROPS", 0) : 0;
    pthread_mutex_unlock(&lock);
    return CUPTI_OK;
}

int cuptiGetSassToSourceCorrelation(struct cupti_pc_source *call)
{
    MAY_FAIL();
    call->line = (__u32)(call->offset / 16);
    call->file = strdup("kernels.cu");
    call->directory = strdup("/simulated");
    return CUPTI_OK;
}

int cuptiGetCubinCrc(struct cupti_cubin_crc *call)
{
    MAY_FAIL();
    call->crc = hash_bytes(call->cubin, call->cubin_size, 0);
    return CUPTI_OK;
}

int cuptiGetDeviceId(void *context, __u32 *device)
{
    MAY_FAIL();
    *device = (__u32)MAX(sim_device_of(context), 0);
    return CUPTI_OK;
}
