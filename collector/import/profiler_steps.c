#include "collector/import/profiler_steps.h"

#include <gputap/steps.h>

static void separate(struct profiler_steps *steps)
{
    for (size_t i = 1; i < steps->count; i++) {
        steps->at[i].start = MAX(steps->at[i].start, steps->at[i - 1].end);
        steps->at[i].end = MAX(steps->at[i].end, steps->at[i].start);
    }
}

/* A profiler that outlasts its loop begins one more step, in which nothing is launched. */
struct profiler_steps profiler_steps_find(const struct trace *trace,
                                          const struct submissions *submissions)
{
    struct profiler_steps steps = {0};
    int64_t range_end = 0;
    size_t with_work = 0; /* the steps up to the last that gave the GPU any */

    vec_each (event, &trace->host) {
        if (event->kind == HOST_STEP && event->end > range_end) {
            vec_push(&steps, (struct profiler_step){event->start, event->end});
            range_end = event->end;
        } else if (event->kind == HOST_CALL && steps.count && event->start < range_end) {
            const struct submission *work = submission_of_call(submissions, trace, event);
            struct profiler_step *step = &steps.at[steps.count - 1];

            step->end = MAX(step->end, work ? work->end : 0);
            with_work = work ? steps.count : with_work;
        }
    }
    if (with_work && with_work + 1 == steps.count)
        steps.count--;
    separate(&steps);
    return steps;
}

void profiler_steps_write(const struct profiler_steps *steps, struct catalog *catalog)
{
    struct writer list = {0};
    int64_t last_end = 0;

    if (!steps->count)
        return;

    struct anchor_fields anchor = {TRACE_PROCESS, GPUTAP_ANCHOR_RANGE,
                                   .name = catalog_string(catalog, STEP_RANGE)};
    vec_each (step, steps) {
        writer_number(&list, (uint64_t)(step->start - last_end));
        writer_number(&list, (uint64_t)(step->end - step->start));
        last_end = step->end;
    }
    writer_words(catalog->writer, &anchor, sizeof anchor);
    writer_bytes(catalog->writer, list.record.at, list.record.count);
    writer_finish_record(catalog->writer, RECORD_STEPS);
    writer_free(&list);
}
