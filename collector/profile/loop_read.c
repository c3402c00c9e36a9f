#include "collector/profile/loop_read.h"

#include "collector/profile/numbering.h"

/* Returns whether that is the first since the last step. */
static bool add_to(struct looped *sum, bool may_be_in_loop, double amount)
{
    bool is_first = may_be_in_loop && !sum->pending && amount > 0;

    sum->all += amount;
    sum->pending += may_be_in_loop ? amount : 0;
    return is_first;
}

static void settle(struct looped *sum, bool was_in_loop)
{
    sum->in_loop += was_in_loop ? sum->pending : 0;
    sum->pending = 0;
}

static void settle_all(struct profile *profile, struct process_loop *loop, bool was_in_loop)
{
    settle(&loop->ticks_ns, was_in_loop);
    vec_each (id, &loop->pending_strata)
        settle(&profile->strata.at[*id].looped_launches, was_in_loop);
    vec_each (id, &loop->pending_host) {
        struct host_sums *sums = table_value(&loop->host, *id);

        settle(&sums->ns, was_in_loop);
        settle(&sums->squares, was_in_loop);
        settle(&sums->samples, was_in_loop);
    }
    loop->pending_strata.count = loop->pending_host.count = 0;
}

/* If the agent moves to another thread that launches the same anchor, it sends some steps again. */
static bool is_repeat(const struct step_series *series, struct span step)
{
    int64_t middle = step.start + (step.end - step.start) / 2;

    return series->count && series->anchor.kind != GPUTAP_ANCHOR_RANGE &&
           middle > series->span.start && middle < series->span.end;
}

void loop_read_steps(struct profile *profile, struct fields *fields)
{
    struct anchor_fields anchor = field_anchor(profile, fields);
    struct fields entries = field_bytes(fields);
    struct span step = {0};

    if (fields->malformed || !profile->processes.at[anchor.process].kept)
        return;

    struct process_loop *loop = &profile->processes.at[anchor.process].loop;
    settle_all(profile, loop,
               loop->series.count && memcmp(&loop->series.at[loop->series.count - 1].anchor,
                                            &anchor, sizeof anchor) == 0);

    struct step_series *series = loop_series(loop, anchor);
    while (fields_left(&entries) && !entries.malformed) {
        uint64_t pause_ns = field_number(&entries), duration_ns = field_number(&entries);

        step.start = MIN(step.end + (int64_t)MIN(pause_ns, FARTHEST_NS), FARTHEST_NS);
        step.end = step.start + (int64_t)MIN(duration_ns, FARTHEST_NS);

        struct span shifted = {shifted_time(profile, (uint64_t)step.start),
                               shifted_time(profile, (uint64_t)step.end)};
        if (filter_share_of(profile->filter, (uint64_t)step.start, 0) &&
            !is_repeat(series, shifted))
            step_series_add(series, shifted);
    }
    fields->malformed = entries.malformed;
}

void loop_read_host_sample(struct profile *profile, struct fields *fields)
{
    uint32_t process = field_process(profile, fields);
    uint64_t time_ns = field_number(fields), weight_ns = field_number(fields);
    struct host_key key;

    key.flags = (uint32_t)field_number(fields);
    key.stack = field_stack(profile, fields);
    if (fields->malformed || !profile->processes.at[process].kept || !weight_ns ||
        !filter_share_of(profile->filter, time_ns, 0))
        return;

    struct process_loop *loop = &profile->processes.at[process].loop;
    loop->host.value_size = sizeof(struct host_sums);

    uint32_t id = table_intern(&loop->host, &key, sizeof key);
    struct host_sums *sums = table_value(&loop->host, id);
    if (sums->after_ns != loop->launching.end)
        sums->trailing = (struct host_amounts){0};
    sums->after_ns = loop->launching.end;
    sums->trailing.ns += (double)weight_ns;
    sums->trailing.squares += (double)weight_ns * (double)weight_ns;
    sums->trailing.samples++;
    add_to(&sums->ns, loop->series.count, (double)weight_ns);
    add_to(&sums->squares, loop->series.count, (double)weight_ns * (double)weight_ns);
    if (add_to(&sums->samples, loop->series.count, 1))
        vec_push(&loop->pending_host, id);
}

void loop_add_tick(struct process_loop *loop, struct span tick, double share, bool has_launches,
                   bool is_disturbed)
{
    loop->counts_tick = loop->series.count && !is_disturbed;
    add_to(&loop->ticks_ns, loop->counts_tick, share * span_length(tick));
    if (has_launches)
        loop->launching =
            (struct span){loop->launching.end ? loop->launching.start : tick.start, tick.end};
}

void loop_add_launches(struct profile *profile, uint32_t stratum, double launches)
{
    struct process_loop *loop =
        &profile->processes.at[profile->strata.at[stratum].site.process].loop;

    if (add_to(&profile->strata.at[stratum].looped_launches, loop->counts_tick, launches))
        vec_push(&loop->pending_strata, stratum);
}
