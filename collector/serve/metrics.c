#include "collector/serve/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <sys/resource.h>
#include <unistd.h>

#include "collector/serve/gpu_metrics.h"
#include "collector/util/files.h"

/* A process that is shown, with its labels as text. */
struct shown {
    const struct registry_entry *entry;
    char *labels;
};

struct writing {
    FILE *out;
    const char *metric; /* whose samples are being written */
    VEC(struct shown) shown;
};

static void begin(struct writing *writing, const char *metric, const char *help)
{
    bool is_counter = strcmp(strrchr(metric, '_'), "_total") == 0;

    writing->metric = metric;
    fprintf(writing->out, "# HELP %s %s\n# TYPE %s %s\n", metric, help, metric,
            is_counter ? "counter" : "gauge");
}

static void put_alone(struct writing *writing, const char *metric, const char *help, double value)
{
    begin(writing, metric, help);
    fprintf(writing->out, "%s %.15g\n", metric, value);
}

/* The label's name and value are our own. */
static void put_by(const struct writing *writing, const char *name, const char *label, double value)
{
    fprintf(writing->out, "%s{%s=\"%s\"} %.15g\n", writing->metric, name, label, value);
}

/* The value is printable already, so it has no newline. */
static void put_label(FILE *out, const char *name, const char *value)
{
    if (!*value)
        return;
    fprintf(out, ",%s=\"", name);
    while (*value) {
        value += fwrite_unlocked(value, 1, strcspn(value, "\\\""), out);
        if (*value)
            fprintf(out, "\\%c", *value++);
    }
    fputc('"', out);
}

static char *labels_as_text(const struct labels *labels)
{
    char *text;
    size_t size;
    FILE *out = open_text(&text, &size);

    fprintf(out, "pid=\"%s\"", labels->values[LABEL_PID]);
    for (enum label_id label = LABEL_PID + 1; label < LABELS; label++)
        put_label(out, label_names[label], labels->values[label]);
    close_text(out);
    return text;
}

static void put_usage(const struct writing *writing, const struct shown *shown,
                      const struct gpu_series *gpu, const char *kernel, struct usage usage,
                      bool is_time)
{
    fprintf(writing->out, "%s{%s", writing->metric, shown->labels);
    if (gpu->device != UNKNOWN_DEVICE)
        fprintf(writing->out, ",cuda_device=\"%u\"", gpu->device);
    put_label(writing->out, "gpu_uuid", gpu->uuid);
    put_label(writing->out, "kernel", kernel);
    fprintf(writing->out, "} %.15g\n", is_time ? round(usage.gpu_ns) / 1e9 : round(usage.launches));
}

static void put_kernels(const struct writing *writing, bool is_time)
{
    vec_each (shown, &writing->shown) {
        const struct series *series = &shown->entry->series;
        vec_each (kernel, &series->kernels)
            put_usage(writing, shown, &series->gpus.at[kernel->gpu], kernel->name, kernel->usage,
                      is_time);
        vec_each (gpu, &series->gpus)
            if (gpu->other.launches)
                put_usage(writing, shown, gpu, OTHER_KERNELS, gpu->other, is_time);
    }
}

static void put_gpus(const struct writing *writing, bool is_time)
{
    vec_each (shown, &writing->shown)
        vec_each (gpu, &shown->entry->series.gpus)
            put_usage(writing, shown, gpu, "", gpu->total, is_time);
}

static void put_of(const struct writing *writing, const struct shown *shown, double value)
{
    fprintf(writing->out, "%s{%s} %.15g\n", writing->metric, shown->labels, value);
}

static void put_processes(struct writing *writing)
{
    begin(writing, "gputap_kernel_gpu_seconds_total", "Estimated GPU time, by process and kernel.");
    put_kernels(writing, true);
    begin(writing, "gputap_kernel_launches_total",
          "Kernels launched, by process and kernel. Each node of a graph counts.");
    put_kernels(writing, false);
    begin(writing, "gputap_process_gpu_seconds_total", "Estimated GPU time, by process and GPU.");
    put_gpus(writing, true);
    begin(writing, "gputap_process_launches_total", "Kernels launched, by process and GPU.");
    put_gpus(writing, false);

    begin(writing, "gputap_process_nccl_seconds_total",
          "Estimated GPU time in NCCL kernels, which includes their waiting for other ranks.");
    vec_each (shown, &writing->shown)
        put_of(writing, shown, round(shown->entry->nccl_ns) / 1e9);
    begin(writing, "gputap_process_overhead_seconds_total",
          "Time that the agent measured itself taking from the program, without CUPTI's own.");
    vec_each (shown, &writing->shown)
        put_of(writing, shown, shown->entry->overhead_ns / 1e9);
    begin(writing, "gputap_process_untimed_launches_total",
          "Launches that were counted but never timed, and so add nothing to GPU time.");
    vec_each (shown, &writing->shown)
        put_of(writing, shown, rint(shown->entry->untimed_launches));
    begin(writing, "gputap_process_cupti_leaking",
          "1 if CUPTI is probably leaking the process's memory under resident tracing. "
          "GPUTAP_START=15m avoids that.");
    vec_each (shown, &writing->shown)
        put_of(writing, shown, shown->entry->is_leaking);
}

static void put_if_known(const struct writing *writing, const struct shown *shown, double value)
{
    if (!isnan(value) && !shown->entry->ended_ns)
        put_of(writing, shown, round(value * 1e9) / 1e9);
}

static void put_steps(struct writing *writing)
{
    begin(writing, "gputap_process_steps_total", "Steps of the process's loop that were timed.");
    vec_each (shown, &writing->shown)
        put_of(writing, shown, shown->entry->pace.steps);
    begin(writing, "gputap_process_steps_seconds_total", "The time that those steps took.");
    vec_each (shown, &writing->shown)
        put_of(writing, shown, shown->entry->pace.steps_ns / 1e9);
    begin(writing, "gputap_process_step_seconds", "The mean step of the last half minute or so.");
    vec_each (shown, &writing->shown)
        put_if_known(writing, shown, pace_step_seconds(&shown->entry->pace));
    begin(writing, "gputap_process_gpu_idle_ratio",
          "The share of the last half minute or so that the process's kernels do not account for.");
    vec_each (shown, &writing->shown)
        put_if_known(writing, shown, pace_idle_share(&shown->entry->pace));
}

static void put_slowdowns(struct writing *writing)
{
    begin(writing, "gputap_process_slowdowns_total",
          "Times that the process's steps became much slower. It stays 0 without --store.");
    vec_each (shown, &writing->shown)
        put_of(writing, shown, (double)shown->entry->slowdowns);
    begin(writing, "gputap_process_slowdown_timelines_total",
          "Those of its slowdowns for which a timeline was saved.");
    vec_each (shown, &writing->shown)
        put_of(writing, shown, (double)shown->entry->slowdown_timelines);
}

static void put_memory(struct writing *writing, const char *metric, const char *help,
                       enum memory_figure figure)
{
    begin(writing, metric, help);
    vec_each (shown, &writing->shown) {
        const struct incidents *incidents = &shown->entry->incidents;

        for (size_t i = 0; i < incidents->gpu_count && !shown->entry->ended_ns; i++)
            if (!isnan(incidents->gpus[i].figures[figure]))
                fprintf(writing->out, "%s{%s,cuda_device=\"%u\"} %.15g\n", metric, shown->labels,
                        incidents->gpus[i].device, incidents->gpus[i].figures[figure]);
    }
}

static void put_incidents(struct writing *writing)
{
    begin(writing, "gputap_process_stuck_seconds",
          "For how long the process's GPU has been stuck, or 0 if it is not.");
    vec_each (shown, &writing->shown)
        put_if_known(writing, shown, shown->entry->incidents.stuck_ns / 1e9);
    begin(writing, "gputap_process_out_of_memory_total", "GPU allocations that have failed.");
    vec_each (shown, &writing->shown)
        put_of(writing, shown, shown->entry->incidents.failures);
    put_memory(writing, "gputap_process_gpu_memory_bytes",
               "GPU memory that the process was seen to allocate from the driver.", FOLLOWED_BYTES);
    put_memory(writing, "gputap_process_torch_reserved_bytes",
               "The part of that which PyTorch's caching allocator has.", RESERVED_BYTES);
    put_memory(writing, "gputap_process_torch_allocated_bytes",
               "The part of PyTorch's that tensors had, at its highest in the last few seconds.",
               ALLOCATED_BYTES);
}

static void put_tracing(struct writing *writing)
{
    begin(writing, "gputap_process_tracing",
          "1 for the way that the process is traced now: visits, resident or events-only.");
    vec_each (shown, &writing->shown) {
        const struct tracing_state *state = &shown->entry->tracing;
        for (enum tracing_mode mode = 0; mode < TRACING_MODES; mode++)
            fprintf(writing->out, "%s{%s,mode=\"%s\"} %d\n", writing->metric, shown->labels,
                    tracing_mode_name(mode), state->is_known && state->mode == mode);
    }
    begin(writing, "gputap_process_visits_total",
          "Times that CUPTI came into the process and left again.");
    vec_each (shown, &writing->shown)
        put_of(writing, shown, (double)shown->entry->tracing.visits);
    begin(writing, "gputap_process_visit_leak_bytes",
          "Estimated GPU memory that the driver has leaked in the process's visits.");
    vec_each (shown, &writing->shown)
        put_of(writing, shown, (double)shown->entry->tracing.leaked_bytes);
    begin(writing, "gputap_process_visit_leak_limit_bytes",
          "What the agent's own visits may have leaked by the end of the process's current day.");
    vec_each (shown, &writing->shown)
        put_of(writing, shown, (double)shown->entry->tracing.leak_limit_bytes);
}

static void put_states(struct writing *writing, const struct registry *registry,
                       const struct targets *targets)
{
    size_t counts[AGENT_STATES] = {0};

    vec_each (entry, &registry->entries)
        counts[(*entry)->state] += !(*entry)->ended_ns;
    begin(writing, "gputap_processes", "Running processes that have the agent, by state.");
    put_by(writing, "state", "collecting", (double)counts[AGENT_COLLECTING]);
    put_by(writing, "state", "waiting",
           (double)(counts[AGENT_WAITING] - MIN(counts[AGENT_WAITING], targets->failed)));
    put_by(writing, "state", "off", (double)counts[AGENT_OFF]);
    put_by(writing, "state", "excluded", (double)targets->refused);
    put_by(writing, "state", "attach_failed", (double)targets->failed);
}

static void put_totals(struct writing *writing, const struct rotation *rotation)
{
    const struct totals *totals = &rotation->totals;

    begin(writing, "gputap_lost_total", "What was lost on the way to the collector, by cause.");
    table_each (id, &totals->losses)
        put_by(writing, "cause", table_key(&totals->losses, id),
               (double)*(const uint64_t *)table_value(&totals->losses, id));
    put_by(writing, "cause", "profile_limit_paths", (double)rotation->dropped_paths);
    put_alone(writing, "gputap_sampled_launches_total", "Launches that agents chose to time.",
              (double)amount_of(&totals->counters, "admitted_launches"));
    put_alone(writing, "gputap_timed_kernels_total", "Kernel records that went into the estimates.",
              (double)amount_of(&totals->counters, "stored_kernels"));
    if (!rotation->store->path)
        return;
    put_alone(writing, "gputap_store_bytes", "Size of the recordings on disk.",
              (double)rotation->store->bytes);
    put_alone(writing, "gputap_store_failures_total",
              "Recordings that could not be made or were cut short.",
              (double)rotation->store->failures);
}

#define each_backend(backend, push)                                                                \
    for (const struct backend *(backend) = (push)->backends;                                       \
         (backend) < (push)->backends + BACKEND_KINDS; (backend)++)                                \
        if ((backend)->name)

static void put_backends(struct writing *writing, const struct push *push)
{
    static const char *const causes[DROP_CAUSES] = {"queue_full", "rejected", "too_large"};

    begin(writing, "gputap_push_sent_total", "Profiles that a server has taken.");
    each_backend(backend, push) put_by(writing, "backend", backend->name, (double)backend->sent);
    begin(writing, "gputap_push_retries_total", "Requests that failed and will be made again.");
    each_backend(backend, push) put_by(writing, "backend", backend->name, (double)backend->retries);
    begin(writing, "gputap_push_queue_profiles", "Profiles that are waiting to be sent.");
    each_backend(backend, push) put_by(writing, "backend", backend->name, (double)backend->count);
    begin(writing, "gputap_push_queue_bytes", "Size of the profiles that are waiting to be sent.");
    each_backend(backend, push) put_by(writing, "backend", backend->name, (double)backend->bytes);
    begin(writing, "gputap_push_dropped_total", "Profiles that will never be sent, by cause.");
    each_backend(backend, push) for (enum drop_cause cause = 0; cause < DROP_CAUSES; cause++)
        fprintf(writing->out, "%s{backend=\"%s\",cause=\"%s\"} %" PRIu64 "\n", writing->metric,
                backend->name, causes[cause], backend->dropped[cause]);
}

static void put_collector(struct writing *writing)
{
    char sizes[128];
    struct rusage helpers;

    getrusage(RUSAGE_CHILDREN, &helpers);
    read_proc(getpid(), "statm", sizes, sizeof sizes);
    put_alone(writing, "process_cpu_seconds_total",
              "CPU time of the collector, and of its symbol readers that have ended.",
              to_seconds(clock_ns(CLOCK_PROCESS_CPUTIME_ID)) +
                  (double)(helpers.ru_utime.tv_sec + helpers.ru_stime.tv_sec) +
                  (double)(helpers.ru_utime.tv_usec + helpers.ru_stime.tv_usec) / 1e6);
    put_alone(writing, "process_resident_memory_bytes", "Resident memory of the collector.",
              strtod(sizes + strcspn(sizes, " "), NULL) * getpagesize());
    begin(writing, "gputap_build_info", "The collector's version.");
    put_by(writing, "version", GPUTAP_VERSION, 1);
}

void put_metrics(FILE *out, const struct rotation *rotation, const struct targets *targets,
                 const struct push *push)
{
    struct writing writing = {.out = out};

    vec_each (entry, &rotation->registry->entries)
        if ((*entry)->is_shown)
            vec_push(&writing.shown, (struct shown){*entry, labels_as_text(&(*entry)->labels)});
    put_processes(&writing);
    put_steps(&writing);
    put_slowdowns(&writing);
    put_incidents(&writing);
    put_tracing(&writing);
    put_gpu_metrics(out);
    put_states(&writing, rotation->registry, targets);
    put_totals(&writing, rotation);
    if (push->rotation)
        put_backends(&writing, push);
    put_collector(&writing);
    vec_each (shown, &writing.shown)
        free(shown->labels);
    vec_free(&writing.shown);
}
