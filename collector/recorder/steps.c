#include "collector/recorder/steps.h"

#define LONGEST_STEP_NS (86400 * NS_PER_S)
#define HEAVIEST_SAMPLE_NS (60 * NS_PER_S)
#define PAUSE_NS NS_PER_S /* a step this long, and ten times the mean, interrupts the loop */

static struct anchor_fields anchor_of(const struct process *process, struct gputap_anchor anchor)
{
    return (struct anchor_fields){process->id, anchor.kind, process_name(process, anchor.name),
                                  anchor.graph_id};
}

static void count_step(struct step_state *state, uint64_t start_ns, uint64_t duration_ns)
{
    struct step_run *run = &state->run;

    if (start_ns >= state->counted_until_ns) {
        state->steps++;
        state->steps_ns += duration_ns;
        state->counted_until_ns = start_ns + duration_ns;
    }
    if (!run->steps++)
        run->from_ns = run->steady_from_ns = start_ns;
    else if (duration_ns > MAX(PAUSE_NS, 10 * (start_ns - run->from_ns) / (run->steps - 1)))
        run->steady_from_ns = start_ns + duration_ns;
    run->to_ns = start_ns + duration_ns;
}

void steps_take(struct dictionary *dictionary, struct process *process, const struct event *event,
                uint64_t started_ns, uint64_t most_steps)
{
    struct anchor_fields anchor = anchor_of(process, event->steps.anchor);
    struct step_state *state = &process->steps;
    struct writer entries = {0};
    struct gputap_step step;
    uint64_t end_ns = 0, now = now_ns() - started_ns;

    if (most_steps && state->run.steps == most_steps)
        return;
    if (memcmp(&anchor, &state->anchor, sizeof anchor) != 0)
        state->run = (struct step_run){0};
    state->anchor = anchor;
    for (size_t i = 0; i < event->count && (!most_steps || state->run.steps < most_steps); i++) {
        event_element(event, i, &step, sizeof step);

        uint64_t start_ns = step.start_ns + (uint64_t)process->clock_offset_ns - started_ns;
        if (start_ns > now || start_ns < end_ns || step.duration_ns > LONGEST_STEP_NS)
            continue; /* such as one from before the recording */
        writer_number(&entries, start_ns - end_ns);
        writer_number(&entries, step.duration_ns);
        end_ns = start_ns + step.duration_ns;
        count_step(state, start_ns, step.duration_ns);
    }
    if (entries.record.count) {
        writer_words(dictionary->writer, &anchor, sizeof anchor);
        writer_bytes(dictionary->writer, entries.record.at, entries.record.count);
        writer_finish_record(dictionary->writer, RECORD_STEPS);
    }
    writer_free(&entries);
}

void steps_take_census(struct dictionary *dictionary, struct process *process,
                       const struct event *event)
{
    const struct gputap_census *census = &event->census;
    struct anchor_fields anchor = anchor_of(process, census->anchor);
    struct writer entries = {0}, modules = {0}, *writer = dictionary->writer;
    struct gputap_census_launch launch;

    for (size_t i = 0; i < event->count; i++) {
        event_element(event, i, &launch, sizeof launch);

        uint32_t subject = process_name(process, launch.site.name);
        if (!census->is_capture)
            subject = dictionary_site(dictionary, process, &launch.site, subject);
        if (subject == NO_ID) /* the census is then incomplete, and readers ignore it */
            continue;
        writer_number(&entries, subject);
        writer_number(&entries, stack_of_place(process, launch.place));
        writer_number(&entries, launch.flags);
        writer_number(&entries, launch.flags & GPUTAP_HAS_SEQUENCE ? launch.sequence : 0);
        writer_number(&entries, launch.duration_ns);
        if (launch.flags & GPUTAP_IS_COMPILED)
            writer_number(&modules, stack_of_place(process, launch.modules));
    }
    writer_words(writer, &anchor, sizeof anchor);
    writer_number(writer, census->is_capture != 0);
    writer_number(writer, census->first);
    writer_number(writer, census->total);
    writer_bytes(writer, entries.record.at, entries.record.count);
    writer_bytes(writer, modules.record.at, modules.record.count);
    writer_finish_record(writer, RECORD_CENSUS);
    writer_free(&modules);
    writer_free(&entries);
}

void steps_take_host_sample(struct dictionary *dictionary, struct process *process,
                            const struct event *event, uint64_t time_ns, uint32_t stack)
{
    const struct gputap_host_sample *sample = &event->host_sample;
    struct writer *writer = dictionary->writer;

    writer_number(writer, process->id);
    writer_number(writer, time_ns);
    writer_number(writer, MIN(sample->weight_ns, HEAVIEST_SAMPLE_NS));
    writer_number(writer, sample->flags);
    writer_number(writer, stack);
    writer_number(writer, sample->tid);
    writer_finish_record(writer, RECORD_HOST_SAMPLE);
}
