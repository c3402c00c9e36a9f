#include "collector/advice/memory.h"

#include <math.h>

#include "collector/profile/holders.h"
#include "collector/profile/process.h"

/* A program that still launches this long after a failed allocation has handled the failure. */
#define WENT_ON_NS 2e9
#define WORTH_LISTING 0.02
#define FRAGMENTED 0.1 /* of the cache is free */

/* Growth is steady if each of these parts of the time has a higher peak than the one before. */
#define GROWTH_PARTS 5
#define SHORTEST_GROWTH_NS 3e9
#define LEAST_GROWTH 0.01 /* of the GPU's memory */

enum {
    MOST_LISTED = 4
};

/* "a with 2 GB, b with 1 GB". The caller frees it. */
static char *list_holders(const struct profile *profile, const struct holder_rows *rows)
{
    char *text = format_text("%s", "");

    for (size_t i = 0; i < MIN(rows->count, MOST_LISTED); i++) {
        if (rows->at[i].bytes < WORTH_LISTING * rows->at[0].bytes)
            break;

        char *label = holder_label(profile, &rows->at[i]), *before = text;
        text = format_text("%s%s%s in %s", before, i ? "; " : "", as_bytes(rows->at[i].bytes).text,
                           label);
        free(label);
        free(before);
    }
    return text;
}

static const struct holder_row *first_with_line(const struct holder_rows *rows)
{
    vec_each (row, rows)
        if (row->kind < HOLDER_OTHER_TENSORS)
            return row;
    return NULL;
}

static const char *cure_for_failure(const struct process_memory *memory)
{
    struct memory_level level = memory->failure.snapshot.level;
    double spare_bytes = level.reserved_bytes - level.allocated_bytes;

    if (memory->gpu_total_bytes && memory->failure.bytes > memory->gpu_total_bytes / 2)
        return "The request itself is most of the GPU. Check the shapes at its line, or do that "
               "work "
               "in chunks.";
    if (spare_bytes > memory->failure.bytes && spare_bytes > FRAGMENTED * level.reserved_bytes)
        return "PyTorch's cache has enough free, but in pieces. Set "
               "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or use fewer different sizes.";
    if (memory->failure.others_bytes > level_bytes(level))
        return "Most of the GPU is not held by allocations that were seen. Look for other "
               "processes "
               "with nvidia-smi, or record this one from its start.";
    return "Let go of what the top holders no longer need (a list that keeps tensors, or a loss "
           "kept "
           "without .item()). Otherwise use a smaller batch, activation checkpointing or a "
           "narrower "
           "type.";
}

static char *describe_failure(const struct profile *profile, const struct process_memory *memory,
                              const struct holder_rows *rows)
{
    struct holder_row asker = {HOLDER_ALLOCATIONS, .stack = memory->failure.stack};
    char *line = holder_label(profile, &asker), *holders = list_holders(profile, rows);
    char *gpu =
        !memory->gpu_total_bytes
            ? NULL
            : format_text(" The GPU has %s, and %s more of it was in use, by other processes, "
                          "CUDA itself or older allocations.",
                          as_bytes(memory->gpu_total_bytes).text,
                          as_bytes(memory->failure.others_bytes).text);
    char *times = memory->failures > 1 ? format_text(", the last of %s to fail",
                                                     as_count((double)memory->failures).text)
                                       : NULL;
    char *text = format_text("A request for %s%s failed after %s%s. The process held %s%s%s.%s",
                             as_bytes(memory->failure.bytes).text,
                             line + strlen(holder_names[asker.kind].text),
                             as_time((double)memory->failure.snapshot.time_ns).text, times ?: "",
                             as_bytes(level_bytes(memory->failure.snapshot.level)).text,
                             *holders ? ": " : "", holders, gpu ?: "");

    free(line);
    free(holders);
    free(gpu);
    free(times);
    return text;
}

static bool has_gone_on(const struct profile *profile, const struct profiled_process *process,
                        const struct process_memory *memory)
{
    return (double)(process->loop.launching.end - memory->failure.snapshot.time_ns) > WENT_ON_NS ||
           (profile->exit.is_known && !profile->exit.code && !profile->exit.signal);
}

/* The line to look at is the top holder's, unless the request is larger than that. */
static struct finding judge_failure(const struct profile *profile,
                                    const struct profiled_process *process,
                                    const struct process_memory *memory)
{
    struct holder_rows rows = holders_at(profile, &memory->failure.snapshot, 0);
    const struct holder_row *top = first_with_line(&rows);
    bool is_handled = has_gone_on(profile, process, memory);
    struct finding finding = {
        .id = "out-of-memory",
        .title = is_handled ? "The GPU ran out of memory, and the program went on"
                            : "The GPU ran out of memory",
        .cure = cure_for_failure(memory),
        .cause = is_handled ? "handled" : NULL,
        .evidence = describe_failure(profile, memory, &rows),
        .figures = {{"request_bytes", memory->failure.bytes},
                    {"holder_bytes", top ? top->bytes : 0},
                    {"held_bytes", level_bytes(memory->failure.snapshot.level)},
                    {"gpu_total_bytes", memory->gpu_total_bytes},
                    {"failures", (double)memory->failures}},
        .culprit.stack =
            top && top->bytes >= memory->failure.bytes ? top->stack : memory->failure.stack,
        .outcome = is_handled
                       ? "none, if the program expects this, as a search for a batch size does"
                       : "the job can run",
        .precedence_ns = is_handled ? 0 : INFINITY,
    };

    vec_free(&rows);
    return finding;
}

/* In bytes a nanosecond, from the early snapshot on; 0 unless it is steady. */
static double growth_of(const struct process_memory *memory)
{
    struct span span = {memory->early.time_ns, memory->latest.time_ns};
    double peaks[GROWTH_PARTS] = {0}, part_ns = span_length(span) / GROWTH_PARTS;

    if (span_length(span) < SHORTEST_GROWTH_NS)
        return 0;
    vec_each (point, &memory->points) {
        if (point->time_ns <= span.start)
            continue;

        size_t part =
            (size_t)MIN((double)(point->time_ns - span.start - 1) / part_ns, GROWTH_PARTS - 1);
        peaks[part] = MAX(peaks[part], point->used_bytes);
    }

    double grown_bytes = peaks[GROWTH_PARTS - 1] - peaks[0];
    for (size_t i = 1; i < GROWTH_PARTS; i++)
        if (!peaks[i - 1] || peaks[i] - peaks[i - 1] <= grown_bytes / GROWTH_PARTS / 4)
            return 0;
    return grown_bytes >= LEAST_GROWTH * memory->gpu_total_bytes
               ? grown_bytes / (part_ns * (GROWTH_PARTS - 1))
               : 0;
}

/* Loading a model grows steadily too, so the program must have been in its loop meanwhile. */
static bool is_in_loop(const struct profiled_process *process, const struct process_memory *memory)
{
    const struct step_series *steps = loop_steps(&process->loop);
    struct span span = {memory->early.time_ns, memory->latest.time_ns};

    return steps && span_length(span_common(steps->span, span)) > span_length(span) / 2;
}

static struct finding judge_growth(const struct profile *profile,
                                   const struct process_memory *memory, double rate)
{
    struct holder_rows rows = holders_grown(profile, &memory->early, &memory->latest);
    double free_bytes =
        memory->gpu_total_bytes - memory->others_bytes - level_used_bytes(memory->latest.level);
    double until_full_ns = MAX(free_bytes, 0) / rate;
    bool has_line = rows.count && rows.at[0].kind < HOLDER_OTHER_TENSORS;
    char *holders = list_holders(profile, &rows);
    struct finding finding = {
        .id = "memory-growth",
        .title = "GPU memory grows with every step",
        .cure = rows.count && rows.at[0].kind == HOLDER_OTHER_TENSORS
                    ? "Small tensors are piling up. To see their lines, start the program with "
                      "GPUTAP_MEMORY=all."
                    : "Look for what keeps those allocations alive, such as a list of outputs or a "
                      "loss kept without .item(). A cache that is meant to grow needs no cure.",
        .evidence = format_text(
            "Memory in use grew steadily for the last %s, by %s a second, to %s. At that rate the "
            "GPU "
            "is full in %s. It grew by %s.",
            as_time((double)(memory->latest.time_ns - memory->early.time_ns)).text,
            as_bytes(rate * 1e9).text, as_bytes(level_used_bytes(memory->latest.level)).text,
            as_time(until_full_ns).text,
            *holders ? holders : "allocations that have been freed since"),
        .figures = {{"bytes_per_second", rate * 1e9},
                    {"until_full_ns", until_full_ns},
                    {"holder_bytes", has_line ? rows.at[0].bytes : 0}},
        .culprit.stack = has_line ? rows.at[0].stack : 0,
        .outcome = "the job does not run out of memory",
        .precedence_ns = FARTHEST_NS,
    };

    free(holders);
    vec_free(&rows);
    return finding;
}

static void add(struct findings *findings, struct finding finding, uint32_t process,
                uint32_t device)
{
    finding.process = process;
    finding.device = device;
    finding.culprit.variant = NO_ID;
    finding.speedup = 1;
    vec_push(findings, finding);
}

void memory_find(struct findings *findings, const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->processes.count; id++) {
        const struct profiled_process *process = &profile->processes.at[id];

        vec_each (memory, &process->memories) {
            double rate =
                memory->gpu_total_bytes && is_in_loop(process, memory) ? growth_of(memory) : 0;

            if (memory->failures)
                add(findings, judge_failure(profile, process, memory), id, memory->device);
            if (rate > 0 && (!memory->failures || has_gone_on(profile, process, memory)))
                add(findings, judge_growth(profile, memory, rate), id, memory->device);
        }
    }
}
