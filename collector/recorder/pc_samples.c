#include "collector/recorder/pc_samples.h"

#include "collector/recorder/accounting.h"

void pc_samples_take(struct dictionary *dictionary, struct process *process,
                     const struct event *event, uint64_t time_ns)
{
    const struct gputap_pc_samples *head = &event->pc_samples;
    uint32_t problem = process_name(process, head->problem);
    struct writer *writer = dictionary->writer, entries = {0};
    struct gputap_pc_sample sample;

    process->amounts[LOST_PC_DROPPED] += head->dropped;
    process->amounts[LOST_PC_UNATTRIBUTED] += head->unattributed;
    process->amounts[LOST_PC_OVER_RATE] += head->withheld;
    if (problem && !process->pc_problem) {
        process->pc_problem = problem;
        accounting_write_process(dictionary, process);
    }
    if (!event->count)
        return;
    for (size_t i = 0; i < event->count; i++) {
        event_element(event, i, &sample, sizeof sample);

        struct pc_fields fields = {process_name(process, sample.function),
                                   process_name(process, sample.file), sample.line, sample.offset,
                                   process_name(process, sample.reason)};
        writer_words(&entries, &fields, sizeof fields);
        writer_number(&entries, sample.samples);
    }
    writer_number(writer, process->id);
    writer_number(writer, time_ns);
    writer_number(writer, head->device);
    writer_number(writer, head->factor);
    writer_bytes(writer, entries.record.at, entries.record.count);
    writer_finish_record(writer, RECORD_PC_SAMPLES);
    writer_free(&entries);
}
