#include "agent/sources/pc/samples.h"

#include <stdio.h>
#include <string.h>

#include "agent/output/devices.h"
#include "common/base.h"

enum {
    MOST_ROUNDS = 256,
    INSTRUCTION_BYTES = 16,
};

static struct gputap_pc_samples *begin_message(struct pc_sender *sender)
{
    struct gputap_pc_samples *fixed = &sender->message.fixed;

    *fixed = (struct gputap_pc_samples){.head = MESSAGE_HEAD(GPUTAP_MSG_PC_SAMPLES, *fixed)};
    fixed->head.stride = sizeof *sender->message.at;
    return fixed;
}

static void send_message(struct pc_sender *sender)
{
    struct gputap_pc_samples *fixed = &sender->message.fixed;

    message_send(&fixed->head, sizeof *fixed + fixed->head.count * sizeof *sender->message.at);
    fixed->head.count = 0;
    fixed->dropped = fixed->unattributed = 0;
}

void samples_send_problem(struct pc_sender *sender, const char *problem)
{
    begin_message(sender)->problem = name_id(name_intern(problem));
    send_message(sender);
}

static uint64_t add_samples(struct pc_sender *sender, struct cupti_session *session,
                            const struct cupti_pc *pc, __u64 function)
{
    __u16 *count = &sender->message.fixed.head.count;
    uint64_t pairs = 0;

    for (const struct cupti_pc_stall *stall = pc->stalls;
         stall < pc->stalls + MIN(pc->stall_count, MOST_REASONS); stall++) {
        const struct name *reason =
            stall->reason < MOST_REASONS ? sender->reasons[stall->reason] : NULL;
        if (!stall->samples || !reason)
            continue;
        /* A warp that waits in __syncthreads() is already at the next instruction. */
        __u64 back =
            strstr(reason->text, "_stalled_barrier") ? MIN(pc->offset, INSTRUCTION_BYTES) : 0;
        struct source_line source =
            cubins_source_of(&sender->cubins, session, pc, pc->offset - back);
        pairs++;
        sender->message.at[(*count)++] =
            (struct gputap_pc_sample){function,    name_id(reason),   name_id(source.file),
                                      source.line, (__u32)pc->offset, .samples = stall->samples};
        if (*count == COUNT_OF(sender->message.at))
            send_message(sender);
    }
    return pairs;
}

static uint64_t samples_at(const struct cupti_pc *pc)
{
    uint64_t samples = 0;

    for (size_t i = 0; i < MIN(pc->stall_count, MOST_REASONS); i++)
        samples += pc->stalls[i].samples;
    return samples;
}

static uint64_t send_table(struct pc_sender *sender, struct cupti_session *session,
                           const struct pc_sampler *sampler, const struct cupti_pc_data *data)
{
    const struct pc_reasons *reasons = sampler->reasons;
    struct gputap_pc_samples *fixed = begin_message(sender);
    const struct name *function = NULL;
    uint32_t batched = 0;
    uint64_t pairs = 0;

    for (size_t i = 0; i < MOST_REASONS; i++)
        sender->reasons[i] = reasons->is_sampled[i] ? name_intern(reasons->names[i]) : NULL;
    fixed->device = sampler->device;
    fixed->factor = sampler->factor;
    fixed->dropped = data->dropped;
    fixed->unattributed = data->unattributed;
    for (const struct cupti_pc *pc = data->pcs; pc < data->pcs + data->count; pc++) {
        if (pc == data->pcs || pc->function != pc[-1].function)
            function = name_intern_untrusted(pc->function, sender->scratch);
        if (!function) { /* no name would make Parca's collector abandon the batch */
            fixed->unattributed += samples_at(pc);
            continue;
        }
        pairs += add_samples(sender, session, pc, name_id(function));
        sender->batch[batched++] = pc;
        if (batched == ACTIVITY_BATCH_MAX) {
            probe_pc_sample_batch(sender->batch, batched);
            batched = 0;
        }
    }
    if (batched)
        probe_pc_sample_batch(sender->batch, batched);
    send_message(sender);
    return pairs;
}

static uint64_t count_samples(const struct cupti_pc_data *data)
{
    uint64_t samples = data->dropped + data->unattributed;

    for (const struct cupti_pc *pc = data->pcs; pc < data->pcs + data->count; pc++)
        samples += samples_at(pc);
    return samples;
}

uint64_t samples_send(struct pc_sender *sender, struct cupti_session *session,
                      struct pc_sampler *sampler, bool sends)
{
    uint64_t pairs = 0, withheld = 0;

    for (int round = 0; round < MOST_ROUNDS; round++) {
        const struct cupti_pc_data *data = pc_sampler_fetch(session, sampler);

        if (!sends)
            withheld += count_samples(data);
        else if (data->count || data->dropped || data->unattributed)
            pairs += send_table(sender, session, sampler, data);
        if (!data->remaining || sampler->failure)
            break;
    }
    if (withheld) {
        begin_message(sender)->withheld = withheld;
        send_message(sender);
    }
    return pairs;
}

void samples_announce(struct pc_sender *sender, const struct pc_sampler *sampler)
{
    const struct gputap_device *about = sampler->factor ? device_at(sampler->device) : NULL;

    if (!about)
        return;
    for (size_t i = 0; i < MOST_REASONS; i++)
        snprintf(sender->parca_reasons[i], PARCA_NAME_BYTES, "%.63s", sampler->reasons->names[i]);
    probe_stall_reason_map(sender->parca_reasons[0], sampler->reasons->count);
    probe_gpu_config(sampler->device, sampler->factor, about->clock_khz, about->multiprocessors);
}
