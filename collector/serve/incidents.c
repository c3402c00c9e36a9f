#include "collector/serve/incidents.h"

#include <math.h>

#include "collector/util/fail.h"
#include "collector/util/units.h"

#define REPEATED_WITHIN_SECONDS 3 /* an agent tells of a hang again every second */

static const char *remark_on(const struct profiled_process *process)
{
    return process->flags & GPUTAP_SIMULATED ? " (simulated)" : "";
}

/* A segment that has just begun may not have heard of a hang that goes on. */
static void update_hang(struct incidents *incidents, const struct profiled_process *process,
                        uint64_t segment)
{
    const struct pause *hang = present_hang(&process->pauses);

    if (segment < incidents->hang_segment ||
        (!process->pauses.count && process->counts.seconds < REPEATED_WITHIN_SECONDS))
        return;
    if (hang && !incidents->stuck_ns)
        say("GPU %u is stuck in PID %u%s", hang->device, process->pid, remark_on(process));
    incidents->hang_segment = segment;
    incidents->stuck_ns = hang ? span_length(hang->span) : 0;
}

static void update_memory(struct incidents *incidents, const struct process_memories *memories,
                          uint64_t segment)
{
    if (segment < incidents->memory_segment || !memories->count)
        return;
    incidents->memory_segment = segment;
    incidents->gpu_count = MIN(memories->count, COUNT_OF(incidents->gpus));
    for (size_t i = 0; i < incidents->gpu_count; i++) {
        const struct process_memory *memory = &memories->at[i];
        double *figures = incidents->gpus[i].figures;

        incidents->gpus[i].device = memory->device;
        figures[FOLLOWED_BYTES] = level_bytes(memory->now);
        figures[RESERVED_BYTES] = memory->now.reserved_bytes ?: NAN;
        figures[ALLOCATED_BYTES] =
            memory->now.reserved_bytes ? memory->latest.level.allocated_bytes : NAN;
    }
}

void incidents_update(struct incidents *incidents, const struct profile *profile, uint32_t process,
                      uint64_t segment, uint64_t *failures_added)
{
    const struct profiled_process *own = &profile->processes.at[process];
    uint64_t failures = 0;

    update_hang(incidents, own, segment);
    update_memory(incidents, &own->memories, segment);
    vec_each (memory, &own->memories)
        failures += memory->failures;
    if (failures && !*failures_added)
        say("PID %u has run out of GPU memory%s", own->pid, remark_on(own));
    incidents->failures += (double)(failures - *failures_added);
    *failures_added = failures;
}
