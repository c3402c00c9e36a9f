#include "collector/recorder/hardware.h"

#include <math.h>

#include "collector/hardware/monitor.h"
#include "collector/util/fail.h"

static void say_once(const char *problem)
{
    static struct table said;

    if (*problem && table_find(&said, problem, strlen(problem)) == NO_ID) {
        table_intern(&said, problem, strlen(problem));
        say("some figures of the GPU itself are missing: %s", problem);
    }
}

static void write_reading(const struct hardware_recorder *recorder, uint32_t uuid,
                          const struct gpu_reading *reading)
{
    struct writer *writer = recorder->dictionary->writer, figures = {0};
    uint32_t problem =
        dictionary_string(recorder->dictionary, NULL, reading->problem, strlen(reading->problem));
    uint64_t end_ns = reading->end_ns - MIN(reading->end_ns, recorder->started_ns);

    for (int i = 0; i < GPU_FIGURES; i++) {
        double steps = reading->state.figures[i] / gpu_figure_types[i].step;
        writer_number(&figures, steps >= 0 && steps < 1e18 ? (uint64_t)round(steps) + 1 : 0);
    }
    writer_number(writer, uuid);
    writer_number(writer, reading->key.is_simulated);
    writer_number(writer, end_ns);
    writer_number(writer, MIN(reading->length_ns, end_ns));
    writer_number(writer, problem);
    writer_number(writer, reading->state.reasons + 1);
    writer_bytes(writer, figures.record.at, figures.record.count);
    writer_finish_record(writer, RECORD_GPU_READING);
    writer_free(&figures);
    if (recorder->says_problems)
        say_once(reading->problem);
}

/*
 * In a container NVML knows other PIDs, but a GPU's only process must be one with a context there.
 */
static bool is_same_process(const struct process *process, uint32_t device,
                            const struct gpu_reading *reading, size_t index)
{
    return reading->processes[index].pid == process->pid ||
           (reading->state.figures[GPU_PROCESSES] == 1 && device < MOST_MEMORY_GPUS &&
            process->devices_with_context >> device & 1);
}

static void write_memory(const struct hardware_recorder *recorder, const struct process *process,
                         uint32_t device, const struct gpu_reading *reading)
{
    struct writer *writer = recorder->dictionary->writer;

    for (size_t i = 0; i < reading->process_count; i++) {
        if (!is_same_process(process, device, reading, i) || reading->end_ns < recorder->started_ns)
            continue;
        writer_number(writer, process->id);
        writer_number(writer, device);
        writer_number(writer, reading->end_ns - recorder->started_ns);
        writer_number(writer, reading->processes[i].bytes);
        writer_finish_record(writer, RECORD_NVML_MEMORY);
    }
}

/* `written` has the serials of the readings that this round has recorded. */
static void record_process(struct hardware_recorder *recorder, const struct process *process,
                           struct table *written)
{
    vec_each (seen, &process->gpus) {
        const struct watched_gpu *gpu =
            monitor_watch(gpu_key_named(table_key(&recorder->dictionary->strings, seen->uuid),
                                        process->flags & GPUTAP_SIMULATED));
        uint32_t count = table_count(written);

        if (!gpu || gpu->serial <= recorder->old_serial)
            continue;
        if (table_intern(written, &gpu->serial, sizeof gpu->serial) == count)
            write_reading(recorder, seen->uuid, &gpu->reading);
        write_memory(recorder, process, seen->device, &gpu->reading);
    }
}

void hardware_record(struct hardware_recorder *recorder, struct process *const *processes,
                     size_t count)
{
    struct table written = {0};

    for (size_t i = 0; i < count; i++)
        if (processes[i]->has_status && !processes[i]->has_moved && !processes[i]->is_cut_off)
            record_process(recorder, processes[i], &written);
    table_each (id, &written)
        recorder->old_serial =
            MAX(recorder->old_serial, *(const uint64_t *)table_key(&written, id));
    table_free(&written);
}

void hardware_write_samples(struct dictionary *dictionary, const struct gpu_key *gpu,
                            const struct counter_sample *samples, size_t count)
{
    struct writer *writer = dictionary->writer, list = {0};
    uint32_t uuid = dictionary_string(dictionary, NULL, gpu->uuid, sizeof gpu->uuid);
    uint64_t end_ns = 0;

    for (const struct counter_sample *sample = samples; sample < samples + count; sample++) {
        writer_signed(&list, (int64_t)(sample->start_unix_ns - end_ns));
        writer_number(&list, sample->length_ns);
        for (int i = 0; i < COUNTED_FIGURES; i++)
            writer_number(&list, sample->figures[i]);
        end_ns = sample->start_unix_ns + sample->length_ns;
    }
    writer_number(writer, uuid);
    writer_number(writer, gpu->is_simulated);
    writer_number(writer, COUNTED_FIGURES);
    writer_bytes(writer, list.record.at, list.record.count);
    writer_finish_record(writer, RECORD_COUNTER_SAMPLES);
    writer_free(&list);
}

void hardware_write_counted(struct dictionary *dictionary, const struct process *process,
                            uint32_t device, const char *problem)
{
    uint32_t fields[] = {process->id, device,
                         dictionary_string(dictionary, NULL, problem, strlen(problem))};

    writer_words(dictionary->writer, fields, sizeof fields);
    writer_finish_record(dictionary->writer, RECORD_COUNTED);
}
