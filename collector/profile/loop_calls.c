#include "collector/profile/loop_calls.h"

#include "common/loop.h"

/* The launches of one kernel or graph on one thread, as in agent/sources/steps/anchors.h. */
struct call_mark {
    int64_t ns;
    uint32_t launches, waits;
};

struct call_marks {
    VEC_FIELDS(struct call_mark);
};

struct marks_key {
    struct anchor_fields anchor;
    uint32_t thread;
};

static void mark_calls(const struct profile *profile, struct table *marks)
{
    const struct timeline *timeline = &profile->timeline;
    struct call_mark *threads = allocate(table_count(&timeline->threads), sizeof *threads);

    vec_each (call, &timeline->calls) {
        struct call_mark *mark = &threads[call->thread];

        mark->waits += call->kind == GPUTAP_CALL_SYNCHRONIZE;
        if (!is_launch(call) ||
            !filter_share_of(profile->filter, (uint64_t)MAX(call->span.start, 0), 0))
            continue;

        const struct site_fields *site = &profile->strata.at[call->subject].site;
        struct marks_key key = {{site->process,
                                 site->graph_id ? GPUTAP_ANCHOR_GRAPH : GPUTAP_ANCHOR_KERNEL,
                                 site->name, site->graph_id},
                                call->thread};
        struct call_marks *own = table_get(marks, &key, sizeof key);
        mark->ns = call->span.end;
        mark->launches += site->graph_id ? GRAPH_LAUNCHES : 1;
        vec_push(own, *mark);
    }
    free(threads);
}

static struct loop judge(const struct call_marks *marks)
{
    struct pass passes[JUDGED_PASSES];
    size_t count = 0;

    for (size_t end = marks->count; end > 1 && count < JUDGED_PASSES; end--) {
        const struct call_mark *from = &marks->at[end - 2], *to = from + 1;

        passes[count++] = (struct pass){(uint64_t)MAX(to->ns - from->ns, 0),
                                        to->launches - from->launches, to->waits != from->waits};
    }
    return loop_judge(passes, count);
}

/* The first steps load code and allocate memory, and are the warm-up if they take much longer. */
static void add_steps(struct process_loop *loop, struct anchor_fields anchor,
                      const struct call_marks *marks)
{
    struct step_series all = {0}, *series = loop_series(loop, anchor);

    for (size_t i = 1; i < marks->count; i++)
        step_series_add(&all, (struct span){marks->at[i - 1].ns, marks->at[i].ns});

    double slow_ns = 2 * step_quantile(&all, 0.75);
    for (size_t i = 1; i < marks->count; i++)
        if (series->count || (double)(marks->at[i].ns - marks->at[i - 1].ns) <= slow_ns)
            step_series_add(series, (struct span){marks->at[i - 1].ns, marks->at[i].ns});
    vec_free(&all.durations);
}

/*
 * A burst of launches is no loop: one must go on for most of the time that is left after it began.
 */
static bool is_lasting(const struct call_marks *marks, int64_t end_ns)
{
    int64_t first_ns = marks->at[0].ns, last_ns = marks->at[marks->count - 1].ns;

    return 2 * (last_ns - first_ns) >= end_ns - first_ns;
}

/* The agent spares faster loops their marks, and so do these, for a like result. */
void loop_find_in_calls(struct profile *profile)
{
    const double shortest_ns = 100e3;
    struct table marks = {.value_size = sizeof(struct call_marks)};
    struct best {
        struct loop loop;
        uint32_t id;
        int64_t last_call_ns;
    } *bests = allocate(profile->processes.count, sizeof *bests);

    vec_each (call, &profile->timeline.calls)
        bests[owned_at(&profile->timeline.threads, call->thread)->process].last_call_ns =
            call->span.start;
    mark_calls(profile, &marks);
    table_each (id, &marks) {
        struct best *best =
            &bests[((const struct marks_key *)table_key(&marks, id))->anchor.process];
        struct loop loop = judge(table_value(&marks, id));

        if (loop.mean_ns >= shortest_ns &&
            is_lasting(table_value(&marks, id), best->last_call_ns) &&
            loop_beats(&loop, &best->loop))
            *best = (struct best){loop, id, best->last_call_ns};
    }
    table_each (id, &marks) {
        struct anchor_fields anchor = ((const struct marks_key *)table_key(&marks, id))->anchor;
        struct process_loop *loop = &profile->processes.at[anchor.process].loop;

        if (bests[anchor.process].loop.fit && bests[anchor.process].id == id && !loop_steps(loop))
            add_steps(loop, anchor, table_value(&marks, id));
        vec_free((struct call_marks *)table_value(&marks, id));
    }
    table_free(&marks);
    free(bests);
}
