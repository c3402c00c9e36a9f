#include "collector/profile/meetings.h"

#include "collector/profile/census.h"
#include "collector/profile/clocks.h"
#include "collector/profile/collective.h"
#include "collector/profile/order.h"

#define SLACK_NS 100000 /* by which a clock that has been lined up may still be out */

/* The ranks that share a communicator. Where communicators are not known, that is the whole job. */
struct circle {
    uint32_t job;
    VEC(struct run_list) members;
};

struct meeting {
    size_t runs;
    int64_t shortest_ns;
};

static void add_run(struct profile *profile, const struct operation *operation, uint32_t stack)
{
    const struct variant *variant = &profile->variants.at[operation->variant];
    uint32_t process = owned_at(&profile->timeline.streams, operation->stream)->process;

    if (variant->collective && profile->jobs.of_process[process] != NO_ID)
        vec_push(&profile->jobs.runs,
                 (struct collective_run){
                     operation->span, collective_of(profile, operation->variant, stack), process,
                     variant->fields.name, variant->fields.device, .transfer_ns = -1});
}

/* A graph's collectives are described by the stacks with which they were captured. */
static void add_launch(struct profile *profile, const struct call *call)
{
    struct capture *capture =
        call->kind == GPUTAP_CALL_GRAPH_LAUNCH
            ? capture_begin_launch(profile, &profile->strata.at[call->subject].site)
            : NULL;

    for (uint32_t i = 0; i < call->operations; i++) {
        const struct operation *operation = operation_of(&profile->timeline, call, i);
        const struct variant *variant = &profile->variants.at[operation->variant];

        if (variant->collective)
            add_run(profile, operation,
                    capture ? capture_next_stack(capture, variant->fields.name) : call->stack);
    }
}

static int64_t by_process(const void *run, const void *context)
{
    (void)context;
    return ((const struct collective_run *)run)->process;
}

static void gather_runs(struct profile *profile)
{
    struct jobs *jobs = &profile->jobs;

    vec_each (call, &profile->timeline.calls)
        add_launch(profile, call);
    vec_each (operation, &profile->timeline.operations)
        if (operation->call == NO_ID)
            add_run(profile, operation, 0);
    sort_by(ITEMS(&jobs->runs), by_start, NULL);
    sort_by(ITEMS(&jobs->runs), by_process, NULL);
    jobs->first_run = allocate(profile->processes.count + 1, sizeof *jobs->first_run);
    vec_each (run, &jobs->runs)
        jobs->first_run[run->process + 1]++;
    for (size_t id = 0; id < profile->processes.count; id++)
        jobs->first_run[id + 1] += jobs->first_run[id];
}

static int compare_ends(const void *left, const void *right)
{
    return ORDER((*(struct collective_run *const *)left)->span.end,
                 (*(struct collective_run *const *)right)->span.end);
}

static void gather_circles(const struct profile *profile, struct table *circles)
{
    vec_each (run, &profile->jobs.runs) {
        uint32_t key[] = {profile->jobs.of_process[run->process], run->collective.communicator};
        struct circle *circle = table_get(circles, key, sizeof key);

        circle->job = key[0];
        if (!circle->members.count ||
            circle->members.at[circle->members.count - 1].process != run->process)
            vec_push(&circle->members, (struct run_list){.process = run->process});
        vec_push(&circle->members.at[circle->members.count - 1], run);
    }
    table_each (id, circles)
        vec_each (member, &((struct circle *)table_value(circles, id))->members)
            vec_sort(member, compare_ends);
}

/* Sets the clocks of the circle's members by one whose clock is set. Returns whether any was. */
static bool line_up_circle(struct profile *profile, const struct circle *circle, bool *is_set)
{
    struct job *job = &profile->jobs.at[circle->job];
    const struct run_list *reference = NULL;
    size_t before = job->lined_up;

    vec_each (member, &circle->members)
        if (is_set[member->process] && (!reference || member->count > reference->count))
            reference = member;
    vec_each (member, &circle->members) {
        struct profiled_process *own = &profile->processes.at[member->process];
        int64_t ahead_ns = 0;

        if (!reference || is_set[member->process])
            continue;

        const struct profiled_process *other = &profile->processes.at[reference->process];
        if (own->file != other->file &&
            !clocks_compare(reference, member, other->offset_ns - own->offset_ns, &ahead_ns))
            continue;

        int64_t offset_ns = CLAMP(other->offset_ns - ahead_ns, -FARTHEST_NS, FARTHEST_NS);
        job->most_skew_ns = MAX(job->most_skew_ns, llabs(offset_ns - own->offset_ns));
        job->lined_up++;
        own->offset_ns = offset_ns;
        is_set[member->process] = true;
    }
    return job->lined_up > before;
}

/* Two ranks that share no communicator are lined up through others that do. */
static void line_up(struct profile *profile, const struct table *circles)
{
    bool *is_set = allocate(profile->processes.count, sizeof *is_set), has_moved = true;

    table_each (id, circles) {
        const struct circle *circle = table_value(circles, id);
        struct job *job = &profile->jobs.at[circle->job];

        if (!job->lined_up && circle->members.count > 1) {
            is_set[circle->members.at[0].process] = true;
            job->lined_up = 1;
        }
    }
    while (has_moved) {
        has_moved = false;
        table_each (id, circles)
            has_moved |= line_up_circle(profile, table_value(circles, id), is_set);
    }
    free(is_set);
}

/* For each of the member's runs, the index of the reference's that it met, or NO_ID. */
static uint32_t *match(const struct profile *profile, const struct run_list *reference,
                       const struct run_list *member)
{
    int64_t shift_ns = profile->processes.at[member->process].offset_ns -
                       profile->processes.at[reference->process].offset_ns;
    uint32_t *matches = allocate(member->count, sizeof *matches), next = 0;

    for (size_t i = 0; i < member->count; i++) {
        const struct collective_run *run = member->at[i];
        struct span span = {run->span.start + shift_ns, run->span.end + shift_ns};

        while (next + 1 < reference->count && llabs(reference->at[next + 1]->span.end - span.end) <
                                                  llabs(reference->at[next]->span.end - span.end))
            next++;

        const struct collective_run *other = next < reference->count ? reference->at[next] : NULL;
        bool has_met =
            other && other->name == run->name &&
            MAX(span.start, other->span.start) <= MIN(span.end, other->span.end) + SLACK_NS;
        matches[i] = has_met ? next++ : NO_ID;
    }
    return matches;
}

static void meet(const struct profile *profile, const struct circle *circle)
{
    const struct run_list *reference = circle->members.at;
    size_t members = circle->members.count;

    vec_each (member, &circle->members)
        reference = member->count > reference->count ? member : reference;

    struct meeting *meetings = allocate(reference->count, sizeof *meetings);
    uint32_t **matches = allocate(members, sizeof *matches);
    for (size_t m = 0; m < members; m++) {
        matches[m] = match(profile, reference, &circle->members.at[m]);
        for (size_t i = 0; i < circle->members.at[m].count; i++) {
            struct meeting *meeting = matches[m][i] == NO_ID ? NULL : &meetings[matches[m][i]];
            int64_t ns = (int64_t)span_length(circle->members.at[m].at[i]->span);

            if (meeting)
                *meeting = (struct meeting){meeting->runs + 1,
                                            meeting->runs ? MIN(meeting->shortest_ns, ns) : ns};
        }
    }
    for (size_t m = 0; m < members; m++) {
        for (size_t i = 0; i < circle->members.at[m].count; i++) {
            struct collective_run *run = circle->members.at[m].at[i];
            uint32_t met = matches[m][i];
            const struct collective_run *timer = met == NO_ID ? run : reference->at[met];

            run->met_ns = timer->span.end + profile->processes.at[timer->process].offset_ns;
            if (met != NO_ID && members > 1 && meetings[met].runs == members)
                run->transfer_ns = meetings[met].shortest_ns;
        }
        free(matches[m]);
    }
    free(matches);
    free(meetings);
}

void meetings_find(struct profile *profile)
{
    struct table circles = {.value_size = sizeof(struct circle)};

    gather_runs(profile);
    gather_circles(profile, &circles);
    line_up(profile, &circles);
    table_each (id, &circles) {
        struct circle *circle = table_value(&circles, id);

        meet(profile, circle);
        vec_each (member, &circle->members)
            vec_free(member);
        vec_free(&circle->members);
    }
    table_free(&circles);
}
