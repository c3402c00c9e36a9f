#include "agent/pc_device.h"

#include <gputap/pc_samples.h>
#include <stdio.h>
#include <string.h>

#include "agent/cubins.h"
#include "agent/cupti.h"
#include "agent/devices.h"
#include "agent/memory.h"
#include "agent/options.h"
#include "agent/probes.h"
#include "common/base.h"

enum {
    MOST_REASONS = 64, /* Parca's collector reads this many, in the table and at each instruction */
    PARCA_NAME_BYTES = 64,
    PCS_AT_ONCE = 2048,
    MOST_ROUNDS = 256,
    HARDWARE_BUFFER_MB = 32, /* CUPTI's own default is 512 */
    WORKER_SLEEP_MS = 20,
    INSTRUCTION_BYTES = 16,
};

struct pc_table {
    struct cupti_pc_data data;
    struct cupti_pc pcs[PCS_AT_ONCE];
    struct cupti_pc_stall stalls[PCS_AT_ONCE][MOST_REASONS];
};

struct pc_buffers {
    struct pc_table fetched, leftover; /* CUPTI fills the second when it is disabled */
    char parca_names[MOST_REASONS][PARCA_NAME_BYTES];
    const struct name *names[MOST_REASONS];
    bool is_barrier[MOST_REASONS];
    uint32_t chosen[MOST_REASONS], chosen_count, name_count;
};

static struct {
    struct gputap_pc_samples fixed;
    struct gputap_pc_sample samples[750];
} message;

#define CALL_ON(device, call)                                                                      \
    {                                                                                              \
        sizeof(call), NULL, (device)->context                                                      \
    }

static void reset_table(struct pc_table *table)
{
    table->data = (struct cupti_pc_data){sizeof table->data, PCS_AT_ONCE, .pcs = table->pcs};
    for (size_t i = 0; i < PCS_AT_ONCE; i++)
        table->pcs[i] = (struct cupti_pc){sizeof *table->pcs, .stalls = table->stalls[i]};
}

/* The others count the same samples again: as a total, or where the scheduler issued nothing. */
static int choose_reasons(struct pc_device *device)
{
    static char texts[4 * MOST_REASONS][CUPTI_PC_REASON_NAME_BYTES];
    struct pc_buffers *buffers = device->buffers;
    char *names[COUNT_OF(texts)];
    __u32 indices[COUNT_OF(texts)];
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        names[i] = texts[i];

    struct cupti_pc_count_reasons counting = {CALL_ON(device, counting), &count};
    int result = cupti.PCSamplingGetNumStallReasons(&counting);
    struct cupti_pc_list_reasons listing = {CALL_ON(device, listing), MIN(count, COUNT_OF(texts)),
                                            indices, names};
    result = result ?: cupti.PCSamplingGetStallReasons(&listing);

    buffers->chosen_count = 0;
    for (size_t i = 0; !result && i < listing.count && buffers->chosen_count < MOST_REASONS; i++) {
        if (indices[i] >= MOST_REASONS)
            continue;
        snprintf(buffers->parca_names[indices[i]], PARCA_NAME_BYTES, "%.63s", names[i]);
        buffers->name_count = MAX(buffers->name_count, indices[i] + 1);
        if (strstr(names[i], "_stalled_") && !strstr(names[i], "_not_issued")) {
            buffers->names[indices[i]] = name_intern(names[i]);
            buffers->is_barrier[indices[i]] = strstr(names[i], "_stalled_barrier");
            buffers->chosen[buffers->chosen_count++] = indices[i];
        }
    }
    return result;
}

static int configure(struct pc_device *device, bool is_idle)
{
    struct pc_buffers *buffers = device->buffers;
    struct cupti_pc_setting
        in_use = {.attribute = CUPTI_PC_PERIOD},
        settings[] = {
            {CUPTI_PC_PERIOD, .values = {options.pc_factor}},
            {CUPTI_PC_REASONS, .values = {buffers->chosen_count, (uintptr_t)buffers->chosen}},
            {CUPTI_PC_HARDWARE_BUFFER,
             .values = {(__u64)(options.pc_buffer_mb ?: HARDWARE_BUFFER_MB) << 20}},
            {CUPTI_PC_MODE, .values = {CUPTI_PC_CONTINUOUS}},
            {CUPTI_PC_AWAIT_START, .values = {is_idle}},
            {CUPTI_PC_DATA_BUFFER, .values = {(uintptr_t)&buffers->leftover.data}},
            {CUPTI_PC_WORKER_SLEEP_MS, .values = {WORKER_SLEEP_MS}},
        };
    struct cupti_pc_configure setting = {CALL_ON(device, setting), COUNT_OF(settings), settings};
    struct cupti_pc_configure getting = {CALL_ON(device, getting), 1, &in_use};
    int result = cupti.PCSamplingSetConfigurationAttribute(&setting);

    for (size_t i = 0; i < COUNT_OF(settings); i++)
        result = result ?: settings[i].result;
    result = result ?: cupti.PCSamplingGetConfigurationAttribute(&getting);
    device->factor = (uint32_t)in_use.values[0];
    return result;
}

int pc_device_enable(struct pc_device *device, bool is_idle)
{
    struct cupti_pc_call call = CALL_ON(device, call);

    device->buffers = device->buffers ?: memory_reserve(sizeof *device->buffers);
    if (!device->buffers)
        return CUPTI_E_NO_MEMORY;
    reset_table(&device->buffers->fetched);
    reset_table(&device->buffers->leftover);

    int result =
        cupti.GetDeviceId(device->context, &device->device) ?: cupti.PCSamplingEnable(&call);
    device->is_on = result == CUPTI_OK;
    return result ?: choose_reasons(device) ?: configure(device, is_idle);
}

int pc_device_disable(struct pc_device *device)
{
    struct cupti_pc_call call = CALL_ON(device, call);

    device->is_on = false;
    return cupti.PCSamplingDisable(&call);
}

static void begin_message(void)
{
    message.fixed =
        (struct gputap_pc_samples){.head = MESSAGE_HEAD(GPUTAP_MSG_PC_SAMPLES, message.fixed)};
    message.fixed.head.stride = sizeof *message.samples;
}

static void send_message(void)
{
    message_send(&message.fixed.head,
                 sizeof message.fixed + message.fixed.head.count * sizeof *message.samples);
    message.fixed.head.count = 0;
    message.fixed.dropped = message.fixed.unattributed = 0;
}

void pc_send_problem(const char *problem)
{
    begin_message();
    message.fixed.problem = name_id(name_intern(problem));
    send_message();
}

static uint64_t add_samples(const struct pc_buffers *buffers, const struct cupti_pc *pc)
{
    __u64 function = name_id(name_intern(pc->function));
    uint64_t pairs = 0;

    for (const struct cupti_pc_stall *stall = pc->stalls;
         stall < pc->stalls + MIN(pc->stall_count, MOST_REASONS); stall++) {
        if (!stall->samples || stall->reason >= MOST_REASONS || !buffers->names[stall->reason])
            continue;
        /* A warp that waits at a barrier is already at the next instruction. */
        __u64 back = buffers->is_barrier[stall->reason] ? MIN(pc->offset, INSTRUCTION_BYTES) : 0;
        struct source_line source = cubins_source_of(pc, pc->offset - back);
        pairs++;
        message.samples[message.fixed.head.count++] =
            (struct gputap_pc_sample){function,
                                      name_id(buffers->names[stall->reason]),
                                      name_id(source.file),
                                      source.line,
                                      (__u32)pc->offset,
                                      .samples = stall->samples};
        if (message.fixed.head.count == COUNT_OF(message.samples))
            send_message();
    }
    return pairs;
}

static uint64_t send_table(const struct pc_device *device, const struct cupti_pc_data *data)
{
    static const struct cupti_pc *batch[ACTIVITY_BATCH_MAX + ACTIVITY_BATCH_PADDING];
    uint32_t batched = 0;
    uint64_t pairs = 0;

    begin_message();
    message.fixed.device = device->device;
    message.fixed.factor = device->factor;
    message.fixed.dropped = data->dropped;
    message.fixed.unattributed = data->unattributed;
    for (const struct cupti_pc *pc = data->pcs; pc < data->pcs + MIN(data->count, PCS_AT_ONCE);
         pc++) {
        if (!pc->function) /* it would make Parca's collector abandon the batch */
            continue;
        pairs += add_samples(device->buffers, pc);
        batch[batched++] = pc;
        if (batched == ACTIVITY_BATCH_MAX) {
            probe_pc_sample_batch(batch, batched);
            batched = 0;
        }
    }
    if (batched)
        probe_pc_sample_batch(batch, batched);
    send_message();
    return pairs;
}

static uint64_t count_samples(const struct cupti_pc_data *data)
{
    uint64_t samples = data->dropped + data->unattributed;

    for (const struct cupti_pc *pc = data->pcs; pc < data->pcs + MIN(data->count, PCS_AT_ONCE);
         pc++)
        for (size_t i = 0; i < MIN(pc->stall_count, MOST_REASONS); i++)
            samples += pc->stalls[i].samples;
    return samples;
}

uint64_t pc_device_drain(struct pc_device *device, bool sends)
{
    struct cupti_pc_data *data = &device->buffers->fetched.data;
    struct cupti_pc_get_data call = {CALL_ON(device, call), data};
    uint64_t pairs = 0, withheld = 0;

    for (int round = 0; round < MOST_ROUNDS; round++) {
        data->count = data->remaining = data->samples = data->dropped = data->unattributed = 0;
        cupti.PCSamplingGetData(&call); /* it fails when samples were dropped, and counts them */
        if (!sends)
            withheld += count_samples(data);
        else if (data->count || data->dropped || data->unattributed)
            pairs += send_table(device, data);
        if (!data->remaining)
            break;
    }
    if (withheld) {
        begin_message();
        message.fixed.withheld = withheld;
        send_message();
    }
    return pairs;
}

void pc_device_announce(const struct pc_device *device)
{
    const struct gputap_device *about = device->factor ? device_at(device->device) : NULL;

    if (!about)
        return;
    probe_stall_reason_map(device->buffers->parca_names[0], device->buffers->name_count);
    probe_gpu_config(device->device, device->factor, about->clock_khz, about->multiprocessors);
}
