#include "collector/advice/candidates.h"

#include "collector/profile/locations.h"
#include "collector/profile/source.h"
#include "collector/profile/stacks.h"
#include "collector/util/demangle.h"
#include "collector/util/escape.h"
#include "collector/util/prefix.h"
#include "collector/util/units.h"

enum {
    MOST_NAMED = 3,
    GRADES = 4,
};

bool is_collective(const struct estimate *estimate, const struct pause *pause,
                   const struct candidate_site *candidate)
{
    if (!candidate->graph_id)
        return candidate->collective;
    vec_each (graph, &estimate->graphs)
        if (graph->process == pause->process && graph->graph_id == candidate->graph_id)
            vec_each (part, &graph->kernels)
                if (has_prefix(part->name, "nccl"))
                    return true;
    return false;
}

static int grade_of(const struct estimate *estimate, const struct pause *pause,
                    const struct candidate_site *candidate)
{
    if (candidate->has_started)
        return 0;
    return is_collective(estimate, pause, candidate) ? 1 : candidate->usual_ns == 0 ? 2 : 3;
}

struct ids candidates_in_order(const struct estimate *estimate, const struct pause *pause)
{
    struct ids order = {0};

    for (int grade = 0; grade < GRADES; grade++)
        for (uint32_t i = 0; i < pause->candidates.count; i++)
            if (grade_of(estimate, pause, &pause->candidates.at[i]) == grade)
                vec_push(&order, i);
    return order;
}

static int interest_of(const struct profile *profile, const struct paused_thread *thread)
{
    return (thread->flags & GPUTAP_THREAD_WAITS ? 4 : 0) +
           (stack_has_kind(profile, thread->stack, GPUTAP_FRAME_PYTHON) ? 2 : 0) +
           (source_of(profile, thread->stack).line ? 1 : 0);
}

/* Among equals it is the first, which has called the driver, or is the main thread. */
const struct paused_thread *first_thread(const struct profile *profile, const struct pause *pause)
{
    const struct paused_thread *best = NULL;

    vec_each (thread, &pause->threads)
        if (!best || interest_of(profile, thread) > interest_of(profile, best))
            best = thread;
    return best;
}

const char *thread_state(const struct paused_thread *thread)
{
    if (thread->flags & GPUTAP_THREAD_WAITS)
        return "waits for the GPU";
    return thread->flags & GPUTAP_THREAD_IS_RUNNING ? "is running" : "is blocked";
}

/* Frees the text. */
static char *made_printable(char *text)
{
    char *printable = printable_text(text);

    free(text);
    return printable;
}

char *candidate_name(const struct profile *profile, const struct candidate_site *candidate)
{
    char label[32];

    return made_printable(candidate->graph_id
                              ? format_text("%s", graph_label(candidate->graph_id, label))
                              : shorten(profile_kernel_name(profile, candidate->name)));
}

static char *with_source(const struct profile *profile, const struct candidate_site *candidate)
{
    char *name = candidate_name(profile, candidate);
    char *source =
        made_printable(source_label(profile, source_or_range(profile, candidate->stack)));
    char *text = format_text("%s%s%s", name, *source ? " from " : "", source);

    free(name);
    free(source);
    return text;
}

char *describe_candidates(const struct estimate *estimate, const struct pause *pause)
{
    if (!pause->candidates.count)
        return format_text("%s",
                           pause->flags & GPUTAP_PAUSE_IS_OLDER
                               ? "That work was launched before the recording began."
                               : "It is at no kernel, so it is at a copy, a host function or a "
                                 "wait for an event.");

    struct ids order = candidates_in_order(estimate, pause);
    const struct candidate_site *first = &pause->candidates.at[order.at[0]];
    bool is_sure = first->has_started || order.count == 1;
    char *text = is_sure ? format_text("It is at ")
                         : format_text("It is at one of %s launches, most likely ",
                                       as_count(pause->launches).text);

    for (size_t i = 0; i < (is_sure ? 1 : MIN(order.count, MOST_NAMED)); i++) {
        char *named = with_source(estimate->profile, &pause->candidates.at[order.at[i]]),
             *before = text;

        text = format_text("%s%s%s", before, i ? ", or " : "", named);
        free(named);
        free(before);
    }

    char *whole = is_sure && first->usual_ns > 0 ? format_text("%s, which usually takes %s.", text,
                                                               as_time(first->usual_ns).text)
                                                 : format_text("%s.", text);
    free(text);
    vec_free(&order);
    return whole;
}

char *describe_host(const struct profile *profile, const struct pause *pause)
{
    const struct paused_thread *thread = first_thread(profile, pause);

    if (!thread)
        return format_text("Where the host is, is not known.");

    char *source = source_label(profile, source_of(profile, thread->stack));
    char *text = format_text("Thread %u %s%s%s.", thread->tid, thread_state(thread),
                             *source ? " in " : "", source);
    free(source);
    return made_printable(text);
}
