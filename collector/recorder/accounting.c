#include "collector/recorder/accounting.h"

#include "collector/hardware/gpu_key.h"

#define STATUS_FLAGS 0xffffU
#define PASSING_FLAGS                                                                              \
    (PROCESS_STARTING | GPUTAP_WAITING | GPUTAP_DELAYED | GPUTAP_BLOCKED | GPUTAP_COARSE |         \
     GPUTAP_RESIDENT | GPUTAP_STAYING | GPUTAP_BETWEEN_VISITS)

enum {
    MOST_COUNTS_PER_TICK = 1 << 18
};

static const struct {
    const char *name;
    int counter;
} amounts[] = {
#define DESCRIBE(name, text, counter) [name] = {text, counter},
    LOSSES(DESCRIBE) COUNTERS(DESCRIBE)};

void accounting_write_process(struct dictionary *dictionary, const struct process *process)
{
    uint32_t fields[] = {
        process->id,         process->pid,        process->flags,      process->cupti_version,
        process->name,       process->off_reason, process->pc_problem, process->note,
        process->coarse_note};

    writer_words(dictionary->writer, fields, sizeof fields);
    writer_number(dictionary->writer, process->leaked_bytes);
    writer_number(dictionary->writer, process->leak_limit_bytes);
    writer_finish_record(dictionary->writer, RECORD_PROCESS);
}

void accounting_take_devices(struct dictionary *dictionary, struct process *process,
                             const struct event *devices)
{
    struct gputap_device device;

    for (size_t i = 0; i < devices->count; i++) {
        event_element(devices, i, &device, sizeof device);
        if (device.device >= 64 || process->devices_written >> device.device & 1)
            continue;
        process->devices_written |= UINT64_C(1) << device.device;

        struct device_fields fields = {.process = process->id,
                                       .device = device.device,
                                       .multiprocessors = device.multiprocessors,
                                       .clock_khz = device.clock_khz,
                                       .connections = device.connections,
                                       .limits = device.limits};
        fields.name = dictionary_string(dictionary, process, device.name, sizeof device.name);

        struct gpu_key key = gpu_key_of(&device, false);
        fields.uuid = dictionary_string(dictionary, process, key.uuid, sizeof key.uuid);
        if (fields.uuid)
            vec_push(&process->gpus, (struct seen_gpu){device.device, fields.uuid});
        writer_words(dictionary->writer, &fields, sizeof fields);
        writer_finish_record(dictionary->writer, RECORD_DEVICE);
    }
}

static void write_tick(struct writer *writer, const struct process *process, uint64_t end_ns,
                       const uint64_t added[GPUTAP_COUNTERS])
{
    struct writer counts = {0};

    vec_each (count, &process->counts) {
        writer_number(&counts, count->site);
        writer_number(&counts, count->launches);
    }
    writer_number(writer, process->id);
    writer_number(writer, process->status_ns);
    writer_number(writer, end_ns - process->status_ns);

    writer_number(writer, added[GPUTAP_EAGER_LAUNCHES]);
    writer_number(writer, added[GPUTAP_GRAPH_LAUNCHES]);
    writer_bytes(writer, counts.record.at, counts.record.count);
    writer_number(writer, added[GPUTAP_OVERHEAD_NS]);
    writer_finish_record(writer, RECORD_TICK);
    writer_free(&counts);
}

void accounting_take_count(struct dictionary *dictionary, struct process *process,
                           const struct gputap_count *count)
{
    uint32_t site =
        dictionary_site(dictionary, process, &count->site, process_name(process, count->site.name));

    if (process->counts.count == MOST_COUNTS_PER_TICK)
        process->amounts[LOST_DEFINITIONS]++;
    else if (site != NO_ID)
        vec_push(&process->counts, (struct site_count){site, count->launches});
}

void accounting_take_tallies(struct dictionary *dictionary, struct process *process,
                             const struct event *tallies)
{
    struct writer entries = {0};
    struct gputap_tally tally;

    for (size_t i = 0; i < tallies->count; i++) {
        event_element(tallies, i, &tally, sizeof tally);

        uint32_t site = dictionary_site(dictionary, process, &tally.site,
                                        process_name(process, tally.site.name));
        if (site == NO_ID)
            continue;
        writer_number(&entries, site);
        writer_number(&entries, tally.launches);
        writer_number(&entries, tally.gpu_ns);
    }
    writer_bytes(dictionary->writer, entries.record.at, entries.record.count);
    writer_finish_record(dictionary->writer, RECORD_TALLIES);
    writer_free(&entries);
}

/* When it ended is not known, so it is given no length. */
void accounting_write_last_tick(struct dictionary *dictionary, struct process *process)
{
    uint64_t added[GPUTAP_COUNTERS] = {0};

    vec_each (count, &process->counts) {
        const struct site_fields *site = table_key(&dictionary->sites, count->site);
        added[site->graph_id ? GPUTAP_GRAPH_LAUNCHES : GPUTAP_EAGER_LAUNCHES] += count->launches;
    }
    if (process->counts.count)
        write_tick(dictionary->writer, process, process->status_ns, added);
}

static void resolve_note(struct process *process)
{
    process->note = process->note_id ? process_name(process, process->note_id) : 0;
    if (process->flags & GPUTAP_COARSE && process->note)
        process->coarse_note = process->note;
}

void accounting_take_name(struct dictionary *dictionary, struct process *process, uint64_t id)
{
    if (id != process->note_id)
        return;
    resolve_note(process);
    accounting_write_process(dictionary, process);
}

static void update_process(struct dictionary *dictionary, struct process *process,
                           const struct event *event)
{
    const struct gputap_status *status = &event->status;
    uint32_t flags = (process->flags & ~(uint32_t)PASSING_FLAGS) | (status->flags & STATUS_FLAGS) |
                     (status->state == GPUTAP_DORMANT ? PROCESS_STARTING : 0) |
                     (status->flags & GPUTAP_COARSE ? PROCESS_WAS_COARSE : 0) |
                     (event->has_front ? PROCESS_HAS_FRONT : 0);
    uint32_t reason =
        process->off_reason
            ?: dictionary_string(dictionary, process, status->reason, sizeof status->reason);

    if (flags == process->flags && reason == process->off_reason &&
        status->cupti_version == process->cupti_version && status->note == process->note_id &&
        status->leaked_bytes == process->leaked_bytes &&
        status->leak_limit_bytes == process->leak_limit_bytes)
        return;
    process->flags = flags;
    process->off_reason = reason;
    process->cupti_version = status->cupti_version;
    process->note_id = status->note;
    process->leaked_bytes = status->leaked_bytes;
    process->leak_limit_bytes = status->leak_limit_bytes;
    resolve_note(process);
    accounting_write_process(dictionary, process);
}

void accounting_take_status(struct dictionary *dictionary, struct process *process,
                            const struct event *status, uint64_t time_ns)
{
    uint64_t added[GPUTAP_COUNTERS] = {0};

    update_process(dictionary, process, status);
    for (size_t i = 0; i < MIN(status->count, GPUTAP_COUNTERS); i++) {
        uint64_t total;
        event_element(status, i, &total, sizeof total);
        added[i] = total - MIN(total, process->counters[i]);
        process->counters[i] += added[i];
    }
    time_ns = MAX(time_ns, process->status_ns);
    if (process->has_status) {
        write_tick(dictionary->writer, process, time_ns, added);
        for (size_t i = 0; i < AMOUNTS; i++)
            if (amounts[i].counter >= 0)
                process->amounts[i] += added[amounts[i].counter];
        process->gaps += added[GPUTAP_CUPTI_DROPPED] || added[GPUTAP_KERNELS_UNTIMED];
    }
    if (!process->has_status)
        process->had_launches = process->counters[GPUTAP_ADMITTED];
    process->counts.count = process->kernels_since_status = 0;
    process->has_status |= status->status.state != GPUTAP_DORMANT;
    process->status_ns = time_ns;
}

void accounting_take_ring_losses(struct process *process, const struct gputap_losses *losses)
{
    struct gputap_losses *before = &process->ring_losses;

    /* The BPF map of losses forgets PIDs that have long been silent, which then restart from 0. */
    if (losses->events < before->events || losses->unreadable < before->unreadable)
        *before = (struct gputap_losses){0};
    process->gaps += losses->events != before->events;
    process->amounts[LOST_RING_EVENTS] += losses->events - before->events;
    process->amounts[LOST_RING_KERNELS] += losses->kernels - MIN(losses->kernels, before->kernels);
    process->amounts[LOST_BAD_EVENTS] += losses->unreadable - before->unreadable;
    *before = *losses;
}

/* The first time, zeros are written too, so that a report lists every cause. */
void accounting_write_amounts(struct dictionary *dictionary, struct process *process)
{
    for (size_t i = 0; i < AMOUNTS; i++) {
        uint64_t added = process->amounts[i] - process->amounts_written[i];
        if (!added && process->amounts_introduced)
            continue;

        uint32_t name =
            dictionary_string(dictionary, NULL, amounts[i].name, strlen(amounts[i].name));
        writer_number(dictionary->writer, process->id);
        writer_number(dictionary->writer, name);
        writer_number(dictionary->writer, added);
        writer_finish_record(dictionary->writer, i < FIRST_COUNTER ? RECORD_LOSS : RECORD_COUNTER);
        process->amounts_written[i] = process->amounts[i];
    }
    process->amounts_introduced = true;
}

static void raise_to(uint64_t *amount, uint64_t least)
{
    *amount = MAX(*amount, least);
}

/*
 * The agent's counters stand at its last status. What came after that is added to them, and what
 * they had counted and never came is lost with a process that died, or else belongs to the time
 * after the recording.
 */
static void balance_books(struct process *process, uint64_t explained)
{
    uint64_t *sums = process->amounts;
    bool has_died = process->flags & PROCESS_ENDED_ABRUPTLY;

    raise_to(&sums[COUNT_DELIVERED], process->launches - process->launches_without_kernels);

    uint64_t launches = sums[COUNT_DELIVERED] + explained + sums[LOST_UNFINISHED];
    uint64_t kernels = sums[COUNT_STORED] + sums[COUNT_EARLIER] + sums[LOST_RING_KERNELS] +
                       sums[LOST_UNMATCHED] + sums[LOST_PARTIAL] + sums[LOST_OVER_LIMIT];
    raise_to(&sums[COUNT_ADMITTED], launches);
    raise_to(&sums[COUNT_SENT], kernels);
    sums[has_died ? LOST_UNFINISHED : COUNT_LATER_LAUNCHES] += sums[COUNT_ADMITTED] - launches;
    sums[has_died ? LOST_UNMATCHED : COUNT_LATER_KERNELS] += sums[COUNT_SENT] - kernels;
}

void accounting_close(struct process *process)
{
    uint64_t explained = process->amounts[LOST_EXPIRED] + process->amounts[LOST_ABANDONED] +
                         process->amounts[LOST_UNTIMED];

    /* An agent that said goodbye has explained all of its own; the rest fell out of the ring. */
    if (process->flags & GPUTAP_EXITING)
        return;
    process->amounts[LOST_UNFINISHED] +=
        process->launches_without_kernels - MIN(process->launches_without_kernels, explained);
    if (process->is_cut_off || process->flags & PROCESS_ENDED_ABRUPTLY)
        balance_books(process, explained);
}
