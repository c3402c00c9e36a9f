#include "collector/recorder/pauses.h"

#include "collector/recorder/stacks.h"

enum {
    MOST_THREAD_BYTES = 4096 /* in one record */
};

void pauses_take_thread(struct dictionary *dictionary, struct process *process,
                        const struct event *event, uint32_t stack)
{
    const struct gputap_thread *thread = &event->thread;
    struct writer *threads = &process->paused_threads;

    if (threads->record.count > MOST_THREAD_BYTES) {
        process->amounts[LOST_DEFINITIONS]++;
        return;
    }
    writer_number(threads, thread->tid);
    writer_number(threads, thread->flags);
    writer_number(threads, dictionary_string(dictionary, process, thread->name,
                                             strnlen(thread->name, sizeof thread->name)));
    writer_number(threads, stack);
}

void pauses_take(struct dictionary *dictionary, struct process *process, const struct event *event,
                 uint64_t time_ns)
{
    const struct gputap_pause *pause = &event->pause;
    struct writer candidates = {0}, *writer = dictionary->writer;
    struct bytes *threads = &process->paused_threads.record;
    struct gputap_candidate candidate;

    for (size_t i = 0; i < event->count; i++) {
        event_element(event, i, &candidate, sizeof candidate);
        writer_number(&candidates, process_name(process, candidate.site.name));
        writer_number(&candidates, candidate.site.graph_id);
        writer_number(&candidates, stack_of_place(process, candidate.place));
        writer_number(&candidates, candidate.usual_ns);
        writer_number(&candidates, candidate.launches);
        writer_number(&candidates, candidate.has_started != 0);
    }
    writer_number(writer, process->id);
    writer_number(writer, pause->device);
    writer_number(writer, time_ns);
    writer_number(writer, pause->time_ns - MIN(pause->start_ns, pause->time_ns));
    writer_number(writer, pause->flags);
    writer_number(writer, pause->launches);
    writer_bytes(writer, candidates.record.at, candidates.record.count);
    writer_bytes(writer, threads->at, threads->count);
    writer_finish_record(writer, RECORD_PAUSE);
    writer_free(&candidates);
    writer_free(&process->paused_threads);
}
