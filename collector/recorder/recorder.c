#include "collector/recorder/recorder.h"

#include <unistd.h>

#include "bpf/settings.h"
#include "collector/capture/labeller.h"
#include "collector/hardware/counters.h"
#include "collector/hardware/monitor.h"
#include "collector/recorder/accounting.h"
#include "collector/recorder/ending.h"
#include "collector/recorder/memory.h"
#include "collector/recorder/pauses.h"
#include "collector/recorder/pc_samples.h"
#include "collector/recorder/process_info.h"
#include "collector/recorder/state.h"
#include "collector/recorder/steps.h"
#include "collector/recording/tracing.h"

#define SWEEP_NS (200 * NS_PER_MS)
#define FLUSH_NS (500 * NS_PER_MS)
#define SILENT_NS (2 * NS_PER_S) /* after which we look whether a process is still there */
#define LONGEST_KERNEL_NS (86400 * NS_PER_S)

enum {
    MOST_PROCESSES = 65536,
    MOST_OPEN = 4096,
    MOST_LIVES = 64,
    MOST_BACKLOG_BYTES = 128 << 20,
    MOST_EARLY_STATUSES = 5,
};

struct recorder *recorder_new(struct recorder_options options)
{
    struct recorder *recorder = allocate(1, sizeof *recorder);

    *recorder = (struct recorder){.writer = {.sink = options.sink, .context = options.context},
                                  .by_pid.value_size = sizeof(struct process *),
                                  .ledgers = options.ledgers,
                                  .labeller = options.labeller,
                                  .wants_stacks = options.wants_stacks,
                                  .wants_timeline = options.wants_timeline,
                                  .wants_hardware = options.wants_hardware,
                                  .most_steps = options.most_steps};
    recorder->started_ns = recorder->now = now_ns();
    recorder->started_unix_ns = clock_ns(CLOCK_REALTIME);
    dictionary_init(&recorder->dictionary, &recorder->writer);
    stacks_init(&recorder->stacks, &recorder->dictionary);
    join_init(&recorder->join, &recorder->dictionary);
    recorder->timeline = (struct timeline_recorder){.dictionary = &recorder->dictionary};
    recorder->hardware = (struct hardware_recorder){&recorder->dictionary, recorder->started_ns,
                                                    options.says_hardware_problems, 0};
    writer_number(&recorder->writer, recorder->started_unix_ns);
    writer_bytes(&recorder->writer, GPUTAP_VERSION, strlen(GPUTAP_VERSION));
    writer_finish_record(&recorder->writer, RECORD_START);
    return recorder;
}

static void close_process(struct recorder *recorder, struct process *process, bool has_ended)
{
    if (process->is_closed)
        return;
    if (has_ended)
        ending_record(&recorder->dictionary, process, recorder->ledgers);
    ending_let_go(process, recorder->ledgers);
    process->is_closed = true;
    process_info_take_maps(&recorder->dictionary, process, true);
    join_close(&recorder->join, process);
    accounting_close(process);
    table_free(&process->names);
    table_free(&process->stacks);
    table_free(&process->places);
    vec_free(&process->counts);
    writer_free(&process->paused_threads);
    vec_free(&process->gpus);
    maps_free(&process->maps);
    if (process->root >= 0)
        close(process->root);
}

static void write_found_labels(struct recorder *recorder, struct process *process)
{
    struct labels labels;

    labeller_settle(recorder->labeller, process->pid, &labels);
    if (process->backlog.is_simulated)
        labels_offer(&labels, LABEL_SIMULATED, "true");
    process_info_write_labels(&recorder->dictionary, process, &labels);
}

/* The labeller knows them already if the process is older than this recorder. */
static void ask_for_labels(struct recorder *recorder, struct process *process)
{
    process->awaits_labels = labeller_meet(recorder->labeller, process->pid, process->instance) ||
                             labeller_is_busy(recorder->labeller, process->pid);
    if (process->awaits_labels)
        recorder->unlabelled++;
    else
        write_found_labels(recorder, process);
}

static void ask_for_rank_again(struct recorder *recorder, struct process *process)
{
    process->has_launched = true;
    process->awaits_labels =
        recorder->labeller && labeller_look_again(recorder->labeller, process->pid);
    recorder->unlabelled += process->awaits_labels;
}

static struct process *add_process(struct recorder *recorder, uint32_t pid, uint64_t instance,
                                   uint32_t flags)
{
    struct process *before = latest_life(recorder, pid);

    if (recorder->processes.count == MOST_PROCESSES || recorder->open.count == MOST_OPEN ||
        (before && before->lives == MOST_LIVES)) {
        (before ?: recorder->processes.at[0])->amounts[LOST_DEFINITIONS]++;
        return NULL;
    }

    struct process *process = allocate(1, sizeof *process);
    *process = (struct process){.id = (uint32_t)recorder->processes.count,
                                .pid = pid,
                                .flags = flags | (recorder->wants_timeline ? PROCESS_TIMELINE : 0),
                                .instance = instance,
                                .heard_ns = recorder->now,
                                .names.value_size = sizeof(uint32_t),
                                .stacks.value_size = sizeof(uint32_t),
                                .places.value_size = sizeof(uint32_t)};
    TAILQ_INIT(&process->pendings);
    if (before) {
        close_process(recorder, before, true);
        process->lives = before->lives + 1;
        process->ring_losses = before->ring_losses;
        process->charged_bytes = before->charged_bytes;
    }
    *(struct process **)table_get(&recorder->by_pid, &pid, sizeof pid) = process;
    vec_push(&recorder->processes, process);
    vec_push(&recorder->open, process);
    ending_watch(process);
    process_info_read(&recorder->dictionary, process);
    accounting_write_process(&recorder->dictionary, process);
    if (recorder->labeller)
        ask_for_labels(recorder, process);
    return process;
}

static struct process *sender_of(struct recorder *recorder, const struct event *event)
{
    struct process *process = latest_life(recorder, event->pid);

    if (process && process->awaits_labels) /* even a later life's events keep their turn */
        return process;
    if (is_open_life_of(process, event->instance) ||
        (event->kind == EVENT_MALFORMED && process && !process->is_closed))
        return process;
    if (recorder->is_stopping)
        return NULL;
    return add_process(recorder, event->pid, event->instance,
                       event->from_parcagpu ? PROCESS_UNWEIGHTED : 0);
}

/* The agent's clock is trusted for intervals only, and never beyond the present. */
static uint64_t recording_time(const struct recorder *recorder, const struct process *process,
                               uint64_t time_ns)
{
    int64_t since_start =
        (int64_t)(time_ns + (uint64_t)process->clock_offset_ns - recorder->started_ns);
    return (uint64_t)CLAMP(since_start, 0, (int64_t)(now_ns() - recorder->started_ns));
}

static uint32_t name_of(struct recorder *recorder, struct process *process,
                        const struct event *event, uint64_t id)
{
    if (event->from_parcagpu)
        return dictionary_kernel_name(&recorder->dictionary, process, event->name,
                                      strlen(event->name));

    return process_name(process, id);
}

/* A collector that joins another may get a status before the agent has repeated its names. */
static bool is_ahead_of_names(const struct process *process, const struct gputap_status *status)
{
    return !process->has_status && status->names > table_count(&process->names) &&
           status->state == GPUTAP_COLLECTING && !(status->flags & GPUTAP_EXITING);
}

static void take_status(struct recorder *recorder, struct process *process,
                        const struct event *event)
{
    int64_t skew = (int64_t)(now_ns() - event->status.time_ns);

    if (is_ahead_of_names(process, &event->status) &&
        process->early_statuses++ < MOST_EARLY_STATUSES)
        return;
    if (!process->has_status &&
        (skew < 0 || skew > (int64_t)(now_ns() - recorder->started_ns + NS_PER_S)))
        process->clock_offset_ns = skew;
    ending_prepare(process, &event->status, recorder->ledgers);
    process_info_follow_name(&recorder->dictionary, process, event, recorder->now);
    accounting_take_status(&recorder->dictionary, process, event,
                           recording_time(recorder, process, event->status.time_ns));
    process->is_cut_off = recorder->is_stopping;
}

static void take_name(struct recorder *recorder, struct process *process, const struct event *event)
{
    uint64_t id = event->definition.id;

    if (table_find(&process->names, &id, sizeof id) != NO_ID ||
        !dictionary_charge(&recorder->dictionary, process, sizeof id))
        return;

    uint32_t name = dictionary_kernel_name(&recorder->dictionary, process,
                                           (const char *)event->tail, event->tail_size);
    *(uint32_t *)table_get(&process->names, &id, sizeof id) = name;
    accounting_take_name(&recorder->dictionary, process, id);
}

static void take_counts(struct recorder *recorder, struct process *process,
                        const struct event *event)
{
    struct gputap_count count;

    for (size_t i = 0; i < event->count; i++) {
        event_element(event, i, &count, sizeof count);
        accounting_take_count(&recorder->dictionary, process, &count);
        recorder->launches += count.launches;
    }
}

static uint32_t stack_in(struct recorder *recorder, struct process *process,
                         const struct event *event)
{
    return recorder->wants_stacks && event->tail_size
               ? stacks_resolve(&recorder->stacks, process, event)
               : 0;
}

static void take_launch(struct recorder *recorder, struct process *process,
                        const struct event *event)
{
    const struct gputap_launch *from = &event->launch;
    struct joined_launch launch = {
        .correlation_id = from->correlation_id,
        .tid = from->tid,
        .site = dictionary_site(&recorder->dictionary, process, &from->site,
                                name_of(recorder, process, event, from->site.name)),
        .time_ns = recording_time(recorder, process, from->time_ns),
        .weight = from->weight,
        .is_graph = from->site.graph_id,
    };

    if (launch.site == NO_ID)
        return;
    launch.stack = stack_in(recorder, process, event);
    join_launch(&recorder->join, process, &launch, recorder->now);
}

static void take_kernels(struct recorder *recorder, struct process *process,
                         const struct event *event)
{
    struct gputap_kernel kernel;

    for (size_t i = 0; i < event->count; i++) {
        event_element(event, i, &kernel, sizeof kernel);
        uint64_t duration = kernel.end_ns - kernel.start_ns;
        if (!kernel.start_ns || kernel.end_ns < kernel.start_ns || duration > LONGEST_KERNEL_NS) {
            process->amounts[LOST_UNTIMED_KERNELS]++;
            process->gaps++;
            continue;
        }

        uint32_t variant = dictionary_variant(&recorder->dictionary, process, &kernel,
                                              name_of(recorder, process, event, kernel.name));
        if (variant == NO_ID) {
            process->amounts[LOST_OVER_LIMIT]++;
            process->gaps++;
            continue;
        }
        join_kernel(&recorder->join, process, kernel.correlation_id,
                    (struct joined_kernel){kernel.start_ns, duration, variant,
                                           known_timing(event->timed.timing),
                                           event->timed.shared_error},
                    recorder->now);
    }
    recorder->kernels += event->count;
    process->kernels_since_status += event->count;
}

/* The events that count only between the first status and the last. Returns false for others. */
static bool take_measurement(struct recorder *recorder, struct process *process,
                             const struct event *event)
{
    struct dictionary *dictionary = &recorder->dictionary;

    if (event->kind == EVENT_COUNTS)
        take_counts(recorder, process, event);
    else if (event->kind == EVENT_TALLIES)
        accounting_take_tallies(dictionary, process, event);
    else if (event->kind == EVENT_LAUNCH)
        take_launch(recorder, process, event);
    else if (event->kind == EVENT_PC_SAMPLES)
        pc_samples_take(dictionary, process, event, recorder->now - recorder->started_ns);
    else if (event->kind == EVENT_STEPS)
        steps_take(dictionary, process, event, recorder->started_ns, recorder->most_steps);
    else if (event->kind == EVENT_HOST_SAMPLE)
        steps_take_host_sample(dictionary, process, event,
                               recording_time(recorder, process, event->host_sample.time_ns),
                               stack_in(recorder, process, event));
    else if (event->kind == EVENT_MEMORY)
        memory_take(dictionary, process, event,
                    recording_time(recorder, process, event->memory.time_ns));
    else if (event->kind == EVENT_THREAD)
        pauses_take_thread(dictionary, process, event, stack_in(recorder, process, event));
    else if (event->kind == EVENT_PAUSE)
        pauses_take(dictionary, process, event,
                    recording_time(recorder, process, event->pause.time_ns));
    else
        return false;
    return true;
}

void recorder_take_event(void *context, const struct event *event)
{
    struct recorder *recorder = context;
    struct process *process = event->kind == EVENT_UNKNOWN ? NULL : sender_of(recorder, event);

    if (!process)
        return;
    if (!process->has_launched && !process->awaits_labels && event_shows_work(event))
        ask_for_rank_again(recorder, process);
    if (process->awaits_labels) {
        recorder->backlog_bytes += backlog_add(&process->backlog, event, recorder->is_stopping);
        return;
    }
    process->heard_ns = recorder->now;
    process->gaps += event->events_lost != process->events_lost;
    process->events_lost = event->events_lost;
    process->is_cut_off |= recorder->is_stopping && event->from_parcagpu;

    bool has_begun = process->has_status || event->from_parcagpu;
    if (has_begun && !process->is_cut_off && take_measurement(recorder, process, event))
        return;
    if (event->kind == EVENT_MALFORMED)
        process->amounts[LOST_BAD_EVENTS]++;
    else if (event->kind == EVENT_NAME)
        take_name(recorder, process, event);
    else if (event->kind == EVENT_DEVICE)
        accounting_take_devices(&recorder->dictionary, process, event);
    else if (event->kind == EVENT_PARTITION)
        dictionary_partition(&recorder->dictionary, process, &event->partition,
                             recorder->wants_timeline);
    else if (event->kind == EVENT_LAUNCH && process->is_cut_off &&
             join_holds(&recorder->join, process, event->launch.correlation_id))
        take_launch(recorder, process, event); /* its kernel came before the cut-off */
    else if (event->kind == EVENT_KERNELS && has_begun)
        take_kernels(recorder, process, event);
    else if (event->kind == EVENT_STATUS && !process->is_cut_off)
        take_status(recorder, process, event);
    else if (event->kind == EVENT_STACK && recorder->wants_stacks)
        stacks_take_place(&recorder->stacks, process, event);
    else if (event->kind == EVENT_CENSUS && recorder->wants_stacks)
        steps_take_census(&recorder->dictionary, process, event);
    else if (recorder->wants_timeline)
        timeline_take_event(&recorder->timeline, process, event, recorder->now);
}

void recorder_take_losses(void *context, uint32_t pid, const struct gputap_losses *losses)
{
    struct recorder *recorder = context;
    struct process *process = latest_life(recorder, pid) ?: add_process(recorder, pid, 0, 0);

    if (process)
        accounting_take_ring_losses(process, losses);
}

/* Writes the labels that are known by now, and takes the backlog's events as they came. */
static void release_backlog(struct recorder *recorder, struct process *process)
{
    struct backlog backlog = process->backlog; /* one of its events may begin the next */
    bool is_stopping = recorder->is_stopping;
    struct held_event held;

    process->awaits_labels = false;
    recorder->unlabelled--;
    recorder->backlog_bytes -= backlog.bytes.count;
    write_found_labels(recorder, process);
    process->backlog = (struct backlog){0};
    while (backlog_next(&backlog, &held)) {
        recorder->is_stopping = held.is_late;
        recorder_take_event(recorder, &held.event);
    }
    recorder->is_stopping = is_stopping;
    backlog_free(&backlog);
}

/* By index, since a backlog may bring in a process's next life. */
static void release_the_labelled(struct recorder *recorder)
{
    for (size_t i = 0; recorder->unlabelled && i < recorder->open.count; i++) {
        struct process *process = recorder->open.at[i];

        if (process->awaits_labels && (recorder->backlog_bytes > MOST_BACKLOG_BYTES ||
                                       !labeller_is_busy(recorder->labeller, process->pid)))
            release_backlog(recorder, process);
    }
}

void recorder_await_labels(struct recorder *recorder)
{
    for (release_the_labelled(recorder); recorder->unlabelled; release_the_labelled(recorder))
        sleep_ns(NS_PER_MS);
}

static bool is_gone(const struct recorder *recorder, const struct process *process)
{
    return recorder->now > process->heard_ns + SILENT_NS &&
           (process->flags & GPUTAP_EXITING || ending_has_come(process));
}

static void sweep_process(struct recorder *recorder, struct process *process)
{
    process_info_take_maps(&recorder->dictionary, process, false);
    if (is_gone(recorder, process))
        close_process(recorder, process, true);
    join_sweep(&recorder->join, process, recorder->now);
    accounting_write_amounts(&recorder->dictionary, process);
}

static void sweep(struct recorder *recorder)
{
    size_t kept = 0;

    vec_each (process, &recorder->open) {
        if (!(*process)->awaits_labels)
            sweep_process(recorder, *process);
        if (!(*process)->is_closed)
            recorder->open.at[kept++] = *process;
    }
    recorder->open.count = kept;
    if (recorder->wants_hardware)
        hardware_record(&recorder->hardware, recorder->open.at, kept);
}

int recorder_poll(struct recorder *recorder)
{
    uint64_t before = recorder->now;

    /* While the collector stood still, a process may have sent events that are yet to be read. */
    recorder->now = now_ns();
    if (recorder->now > before + SILENT_NS / 2)
        vec_each (process, &recorder->open)
            (*process)->heard_ns = recorder->now;
    release_the_labelled(recorder);
    symbolizer_pump(&recorder->stacks.symbolizer);
    if (recorder->now >= recorder->swept_ns + SWEEP_NS) {
        recorder->swept_ns = recorder->now;
        sweep(recorder);
    }
    if (recorder->wants_hardware)
        monitor_poll();
    if (recorder->now >= recorder->flushed_ns + FLUSH_NS) {
        recorder->flushed_ns = recorder->now;
        writer_flush(&recorder->writer);
    }
    return recorder->writer.error;
}

void recorder_flush(struct recorder *recorder)
{
    writer_flush(&recorder->writer);
}

bool recorder_wind_down(struct recorder *recorder)
{
    recorder->is_stopping = true;
    vec_each (each, &recorder->open) {
        const struct process *process = *each;
        bool sends_status = process->has_status && !(process->flags & GPUTAP_EXITING);
        if ((sends_status && !process->is_cut_off) || join_is_waiting(process, recorder->now) ||
            timeline_is_waiting(process, recorder->now))
            return false;
    }
    return !recorder->unlabelled;
}

void recorder_abandon_symbols(struct recorder *recorder)
{
    symbolizer_abandon(&recorder->stacks.symbolizer);
}

void recorder_add_missed(struct recorder *recorder, uint32_t pid, const char *name)
{
    if (latest_life(recorder, pid))
        return;

    uint32_t fields[] = {pid, dictionary_string(&recorder->dictionary, NULL, name, strlen(name))};
    writer_words(&recorder->writer, fields, sizeof fields);
    writer_finish_record(&recorder->writer, RECORD_MISSED);
}

void recorder_add_exit(struct recorder *recorder, int code, int signal)
{
    uint32_t fields[] = {(uint32_t)code, (uint32_t)signal};

    writer_words(&recorder->writer, fields, sizeof fields);
    writer_finish_record(&recorder->writer, RECORD_EXIT);
}

void recorder_add_window(struct recorder *recorder, uint64_t from_unix_ns, uint64_t to_unix_ns)
{
    writer_number(&recorder->writer, from_unix_ns);
    writer_number(&recorder->writer, to_unix_ns);
    writer_finish_record(&recorder->writer, RECORD_WINDOW);
}

void recorder_add_counter_samples(struct recorder *recorder, const struct gpu_key *gpu,
                                  const struct counter_sample *samples, size_t count)
{
    hardware_write_samples(&recorder->dictionary, gpu, samples, count);
}

void recorder_add_counted(struct recorder *recorder, const struct counters *counters)
{
    table_each (id, &counters->uses) {
        const struct counted_use *use = table_key(&counters->uses, id);
        const struct process *process = latest_life(recorder, use->pid);

        if (process)
            hardware_write_counted(&recorder->dictionary, process, use->device,
                                   counters_problem(counters, id));
    }
}

int recorder_finish(struct recorder *recorder, uint32_t flags)
{
    uint64_t duration_ns = 0;

    recorder_await_labels(recorder);
    vec_each (process, &recorder->processes) {
        close_process(recorder, *process, !(*process)->is_closed && ending_has_come(*process));
        duration_ns = MAX(duration_ns, (*process)->status_ns);
    }
    duration_ns = duration_ns ?: recorder->now - recorder->started_ns;
    writer_flush(&recorder->writer); /* the symbols may take a while */
    stacks_finish(&recorder->stacks);
    if (recorder->processes.count)
        recorder->processes.at[0]->amounts[LOST_SYMBOLS] += recorder->stacks.symbolizer.failures;
    vec_each (process, &recorder->processes) {
        accounting_write_amounts(&recorder->dictionary, *process);
        free(*process);
    }
    writer_number(&recorder->writer, duration_ns);
    writer_number(&recorder->writer, flags);
    writer_finish_record(&recorder->writer, RECORD_END);

    int error = writer_flush(&recorder->writer);
    join_free(&recorder->join);
    writer_free(&recorder->timeline.entries.list);
    dictionary_free(&recorder->dictionary);
    writer_free(&recorder->writer);
    table_free(&recorder->by_pid);
    vec_free(&recorder->processes);
    vec_free(&recorder->open);
    free(recorder);
    return error;
}

struct recorder_progress recorder_progress(const struct recorder *recorder)
{
    return (struct recorder_progress){
        .started_ns = recorder->started_ns,
        .started_unix_ns = recorder->started_unix_ns,
        .polled_ns = recorder->now,
        .first_call_ns = recorder->timeline.first_call_ns,
        .launches = recorder->launches,
        .kernels = recorder->kernels,
        .processes = recorder->processes.count,
        .open_processes = recorder->open.count,
        .dictionary_bytes = recorder->dictionary.bytes,
        .is_stopping = recorder->is_stopping,
        .awaits_symbols = recorder->stacks.symbolizer.queries.count,
    };
}

bool recorder_knows(const struct recorder *recorder, uint32_t pid, uint64_t instance)
{
    return is_open_life_of(latest_life(recorder, pid), instance);
}

struct recorded_process recorder_process(const struct recorder *recorder, uint32_t id)
{
    const struct process *process = recorder->processes.at[id];
    uint32_t reason = process->off_reason;

    return (struct recorded_process){
        .pid = process->pid,
        .flags = process->flags,
        .off_reason = reason ? table_key(&recorder->dictionary.strings, reason) : NULL,
        .overhead_ns = process->amounts[COUNT_OVERHEAD],
        .visits = process->counters[GPUTAP_VISITS],
        .leaked_bytes = process->leaked_bytes,
        .leak_limit_bytes = process->leak_limit_bytes,
        .run = process->steps.run,
        .steps = process->steps.steps,
        .steps_ns = process->steps.steps_ns,
        .has_status = process->has_status,
        .is_closed = process->is_closed,
    };
}

void recorder_add_labels(struct recorder *recorder, uint32_t id, struct labels *labels)
{
    process_info_write_labels(&recorder->dictionary, recorder->processes.at[id], labels);
}
