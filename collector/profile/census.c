#include "collector/profile/census.h"

#include "collector/profile/numbering.h"
#include "collector/profile/stacks.h"

enum {
    MOST_LAUNCHES = 1 << 20 /* in one census */
};

struct forward_launch {
    uint64_t sequence;
    uint32_t order, stack;
};

struct forward_launches {
    VEC_FIELDS(struct forward_launch);
};

static int compare_forward(const void *left, const void *right)
{
    const struct forward_launch *a = left, *b = right;
    return ORDER(a->sequence, b->sequence) ?: ORDER(a->order, b->order);
}

static bool is_backward_node(const struct census_launch *launch)
{
    return launch->flags & GPUTAP_HAS_SEQUENCE && launch->flags & GPUTAP_IS_BACKWARD;
}

/* The first launch after each autograd node was made, which is that node's own if it has one. */
static struct forward_launches forward_launches_of(const struct census_launches *launches)
{
    struct forward_launches forward = {0};
    size_t kept = 0;

    vec_each (launch, launches)
        if (launch->flags & GPUTAP_HAS_SEQUENCE && !is_backward_node(launch))
            vec_push(&forward,
                     (struct forward_launch){launch->sequence, (uint32_t)(launch - launches->at),
                                             launch->stack});
    vec_sort(&forward, compare_forward);
    vec_each (launch, &forward)
        if (!kept || forward.at[kept - 1].sequence != launch->sequence)
            forward.at[kept++] = *launch;
    forward.count = kept;
    return forward;
}

/* A view launches nothing forward. It belongs to the code that holds both of its neighbours. */
static uint32_t forward_stack(struct profile *profile, const struct forward_launches *forward,
                              uint64_t sequence)
{
    size_t low = 0, high = forward->count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (forward->at[middle].sequence < sequence)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < forward->count && forward->at[low].sequence == sequence)
        return forward->at[low].stack;
    if (!low || low == forward->count)
        return 0;
    return stack_of_both(profile, forward->at[low].stack, forward->at[low - 1].stack);
}

static bool is_same_compiled_pass(const struct census_launch *a, const struct census_launch *b)
{
    return a->flags & b->flags & GPUTAP_IS_COMPILED &&
           !((a->flags ^ b->flags) & GPUTAP_IS_BACKWARD);
}

/*
 * A compiled kernel without parameters, such as attention or an activation, belongs to the module
 * that holds the nearest kernels before and after it that have some.
 */
static void place_between_neighbours(struct profile *profile, struct census_launches *launches)
{
    struct census_launch *before = NULL;

    vec_each (launch, launches) {
        if (before && !is_same_compiled_pass(before, launch))
            before = NULL;
        if (!launch->modules)
            continue;
        if (before && before + 1 < launch) {
            uint32_t shared = stack_of_both(profile, before->modules, launch->modules);

            for (struct census_launch *each = before + 1; each < launch; each++)
                each->modules = shared;
        }
        before = launch;
    }
}

static void add_census(struct profile *profile, struct anchor_fields anchor, bool is_capture,
                       struct census_launches *launches)
{
    struct forward_launches forward = forward_launches_of(launches);
    uint32_t graph[] = {anchor.process, anchor.graph_id};
    struct capture *capture =
        is_capture ? table_get(&profile->captures, graph, sizeof graph) : NULL;

    if (capture) {
        capture_free(capture);
        capture->kernels.value_size = sizeof(struct captured_kernel);
    }
    place_between_neighbours(profile, launches);
    vec_each (launch, launches) {
        struct census_key key = {anchor, launch->subject, launch->stack, launch->stack};

        if (launch->flags & GPUTAP_IS_LEAD_IN)
            continue;
        if (is_backward_node(launch))
            key.joined = stack_with_forward(profile, launch->stack,
                                            forward_stack(profile, &forward, launch->sequence));
        key.joined = stack_with_modules(profile, key.joined, launch->modules);
        profile->stacks.at[key.joined].has_parameters |= launch->has_parameters;
        if (capture) {
            struct captured_kernel *kernel =
                table_get(&capture->kernels, &launch->subject, sizeof launch->subject);
            vec_push(&kernel->stacks, key.joined);
        } else {
            struct census_sums *sums = table_get(&profile->census_counts, &key, sizeof key);

            *sums = (struct census_sums){
                sums->launches + 1, sums->timed_launches + (launch->ns > 0), sums->ns + launch->ns};
        }
    }
    vec_free(&forward);
}

void census_read(struct profile *profile, struct fields *fields)
{
    struct anchor_fields anchor = field_anchor(profile, fields);
    bool is_capture = field_number(fields);
    uint64_t first = field_number(fields), total = field_number(fields);
    struct fields entries = field_bytes(fields);
    struct fields modules = field_bytes(fields);

    if (fields->malformed || !profile->processes.at[anchor.process].kept || total > MOST_LAUNCHES)
        return;

    struct census_launches *launches = &profile->processes.at[anchor.process].census;
    if (!first)
        launches->count = 0;
    if (first != launches->count) /* a part has been lost */
        return;
    while (fields_left(&entries) && launches->count < total && !entries.malformed) {
        struct census_launch launch;

        launch.subject =
            is_capture ? field_string(profile, &entries) : field_site(profile, &entries);
        launch.stack = field_stack(profile, &entries);
        launch.flags = (uint32_t)field_number(&entries);
        launch.sequence = field_number(&entries);
        launch.ns = (uint32_t)field_number(&entries);
        launch.modules = launch.flags & GPUTAP_IS_COMPILED ? field_stack(profile, &modules) : 0;
        launch.has_parameters = launch.modules;
        vec_push(launches, launch);
    }
    fields->malformed = entries.malformed || modules.malformed;
    if (launches->count == total && !fields->malformed)
        add_census(profile, anchor, is_capture, launches);
    if (launches->count == total)
        vec_free(launches);
}

struct capture *capture_begin_launch(struct profile *profile, const struct site_fields *site)
{
    struct capture *capture = profile_capture(profile, site->process, site->graph_id);

    for (uint32_t id = 0; capture && id < table_count(&capture->kernels); id++)
        ((struct captured_kernel *)table_value(&capture->kernels, id))->next = 0;
    return capture;
}

uint32_t capture_next_stack(struct capture *capture, uint32_t name)
{
    uint32_t id = table_find(&capture->kernels, &name, sizeof name);
    struct captured_kernel *kernel = id == NO_ID ? NULL : table_value(&capture->kernels, id);

    return kernel && kernel->next < kernel->stacks.count ? kernel->stacks.at[kernel->next++] : 0;
}
