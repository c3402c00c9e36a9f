#include "collector/import/host_samples.h"

#include <gputap/steps.h>

#define LAUNCHING_NS 200000 /* see GPUTAP_THREAD_LAUNCHES */

static void add_starved(struct host_sampler *sampler, int64_t start, int64_t end,
                        const struct host_event *call)
{
    if (call && end > start)
        vec_push(&sampler->starved, (struct starved){start, end, call->thread});
}

/* The rest of a gap, after its next operation has been submitted, is not the host's doing. */
void host_sampler_init(struct host_sampler *sampler, struct nesting *nesting,
                       const struct submissions *submissions, const struct profiler_steps *steps)
{
    const struct trace *trace = nesting->trace;
    const struct host_event *last_call = NULL;

    *sampler = (struct host_sampler){.nesting = nesting};
    if (!trace->gpu.count)
        return;

    int64_t busy_until = MIN(trace->gpu.at[0].start, steps->count ? steps->at[0].start : INT64_MAX);
    sampler->pending.start = sampler->pending.end = busy_until;
    for (size_t i = 0; i < trace->gpu.count; i++) {
        const struct gpu_event *event = &trace->gpu.at[i];
        const struct host_event *call = submission_of_event(submissions, i)->call;

        add_starved(sampler, busy_until, MIN(event->start, call ? call->end : 0), call);
        busy_until = MAX(busy_until, event->end);
        last_call = call ? call : last_call;
    }
    sampler->end = MAX(busy_until, steps->count ? steps->at[steps->count - 1].end : 0);
    add_starved(sampler, busy_until, sampler->end, last_call);
}

static void write_pending(const struct host_sampler *sampler)
{
    const struct host_sample *sample = &sampler->pending;
    struct writer *writer = sampler->nesting->catalog->writer;

    if (sample->end == sample->start)
        return;
    writer_number(writer, TRACE_PROCESS);
    writer_number(writer, (uint64_t)sample->start);
    writer_number(writer, (uint64_t)(sample->end - sample->start));
    writer_number(writer, sample->flags);
    writer_number(writer, sample->stack);
    writer_number(writer, sample->thread);
    writer_finish_record(writer, RECORD_HOST_SAMPLE);
}

/* A trace does not say whether a thread runs, but these of Python's built-ins only ever wait. */
static bool is_blocked(const struct trace *trace, const struct host_event *innermost)
{
    static const char *const waits[] = {"<built-in function sleep>", "<built-in method acquire ",
                                        "<built-in method poll ", "<built-in function select>"};

    for (size_t i = 0; innermost && i < COUNT_OF(waits); i++)
        if (has_prefix(trace_text(trace, innermost->name), waits[i]))
            return true;
    return false;
}

static struct host_sample sample_thread(struct host_sampler *sampler, uint32_t thread,
                                        uint32_t flags, int64_t until)
{
    struct nesting *nesting = sampler->nesting;
    const struct host_event *innermost = nesting_innermost(nesting, thread);

    if (innermost && innermost == sampler->wait)
        flags |= GPUTAP_THREAD_WAITS;
    if (!is_blocked(nesting->trace, innermost))
        flags |= GPUTAP_THREAD_IS_RUNNING;
    return (struct host_sample){nesting->now, MIN(until, nesting_next_change(nesting, thread)),
                                flags, nesting_stack(nesting, thread, NO_ID),
                                trace_thread(nesting->trace, thread)->tid};
}

/* The sample that begins now. It ends by `until`. */
static struct host_sample next_sample(struct host_sampler *sampler, int64_t until)
{
    struct nesting *nesting = sampler->nesting;
    const struct starved *starved = sampler->next_starved < sampler->starved.count
                                        ? &sampler->starved.at[sampler->next_starved]
                                        : NULL;

    if (starved && starved->start <= nesting->now) {
        uint32_t flags = starved->end - starved->start < LAUNCHING_NS ? GPUTAP_THREAD_LAUNCHES : 0;
        struct host_sample sample =
            sample_thread(sampler, nesting_active_thread(nesting, starved->thread),
                          flags | GPUTAP_GPU_IS_IDLE, MIN(until, starved->end));

        sampler->next_starved += sample.end == starved->end;
        return sample;
    }
    until = starved ? MIN(until, starved->start) : until;
    if (sampler->wait && sampler->wait->end > nesting->now)
        return sample_thread(sampler, sampler->wait->thread, 0, MIN(until, sampler->wait->end));
    return (struct host_sample){nesting->now, until, .flags = 0};
}

void host_sampler_advance(struct host_sampler *sampler, int64_t until)
{
    struct host_sample *pending = &sampler->pending;

    while (pending->end < MIN(until, sampler->end)) {
        sampler->nesting->now = pending->end;

        struct host_sample sample = next_sample(sampler, MIN(until, sampler->end));
        if (sample.flags == pending->flags && sample.stack == pending->stack &&
            sample.thread == pending->thread) {
            pending->end = sample.end;
        } else {
            write_pending(sampler);
            *pending = sample;
        }
    }
    sampler->nesting->now = until;
}

void host_sampler_finish(struct host_sampler *sampler)
{
    host_sampler_advance(sampler, sampler->end);
    write_pending(sampler);
    vec_free(&sampler->starved);
}
