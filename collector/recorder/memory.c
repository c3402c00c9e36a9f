#include "collector/recorder/memory.h"

#include "collector/recorder/stacks.h"

static void write_level(struct writer *writer, struct gputap_memory_level level)
{
    writer_number(writer, level.driver_bytes);
    writer_number(writer, level.reserved_bytes);
    writer_number(writer, level.allocated_bytes);
}

void memory_take(struct dictionary *dictionary, struct process *process, const struct event *event,
                 uint64_t time_ns)
{
    const struct gputap_memory_use *use = &event->memory;
    struct writer holders = {0}, *writer = dictionary->writer;
    struct gputap_holder holder;

    if (use->device >= MOST_MEMORY_GPUS) {
        process->amounts[LOST_BAD_EVENTS]++;
        return;
    }
    for (size_t i = 0; i < event->count; i++) {
        event_element(event, i, &holder, sizeof holder);
        writer_number(&holders, stack_of_place(process, holder.place));
        writer_number(&holders, holder.flags);
        writer_number(&holders, holder.bytes);
        writer_number(&holders, holder.peak_bytes);
        writer_number(&holders, holder.blocks);
    }
    process->devices_with_context |= (uint64_t)(use->gpu_total_bytes != 0) << use->device;
    process->amounts[LOST_ALLOCATIONS] += use->lost;
    writer_number(writer, process->id);
    writer_number(writer, use->device);
    writer_number(writer, time_ns);
    write_level(writer, use->now);
    write_level(writer, use->peak);
    writer_number(writer, use->most_used_bytes);
    writer_number(writer, use->gpu_used_bytes);
    writer_number(writer, use->gpu_total_bytes);
    writer_number(writer, use->retries);
    writer_number(writer, use->failures);
    writer_number(writer, use->request_bytes);
    writer_number(writer, stack_of_place(process, use->request_place));
    writer_bytes(writer, holders.record.at, holders.record.count);
    writer_finish_record(writer, RECORD_MEMORY);
    writer_free(&holders);
}
