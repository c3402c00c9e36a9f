#include "collector/timeline/gpu_use.h"

static void add_user(struct table *users, const struct profile *profile, struct owned user,
                     bool has_kernels)
{
    const struct profiled_process *process = &profile->processes.at[user.process];
    const struct optional *device = &profile->filter->device;
    bool has_left_live_view = profile->by_process && !process->counts.seconds;

    if (process->kept && !has_left_live_view && (!device->is_set || device->value == user.number))
        *(bool *)table_get(users, &user, sizeof user) |= has_kernels;
}

/* A process uses a GPU if it has a timed kernel or memory there, or can see no other. */
static void find_users(struct table *users, const struct profile *profile)
{
    table_each (id, &profile->leaves) {
        const struct leaf_key *key = table_key(&profile->leaves, id);
        const struct variant *variant = &profile->variants.at[key->variant];

        if (!variant->is_name_only)
            add_user(users, profile,
                     (struct owned){profile->strata.at[key->stratum].site.process,
                                    variant->fields.device},
                     true);
    }
    table_each (id, &profile->hardware.memories)
        add_user(users, profile, *owned_at(&profile->hardware.memories, id), false);
    for (uint32_t process = 0; process < profile->processes.count; process++)
        if (!profile_device(profile, process, 1))
            add_user(users, profile, (struct owned){process, 0}, false);
}

/* Kernels run on after the last launch, so the span is open at its end. */
static struct span span_of(const struct profile *profile, uint32_t id)
{
    const struct profiled_process *process = &profile->processes.at[id];
    struct span span = {process->loop.launching.start, FARTHEST_NS};

    if (profile->by_process)
        return ALL_TIME;
    if (span_length(process->window) > 0)
        span = span_common(span, process->window);
    return hardware_span(&profile->hardware, process->started_unix_ns, span);
}

static void group_by_gpu(struct gpu_uses *uses, const struct profile *profile,
                         const struct table *users)
{
    struct table places = {0};

    table_each (id, users) {
        struct owned user = *owned_at(users, id);
        const struct profiled_gpu *gpu = hardware_gpu_of(profile, user.process, user.number);
        struct span span = span_of(profile, user.process);

        if (!gpu)
            continue;

        uint32_t place = table_intern(&places, &(uintptr_t){(uintptr_t)gpu}, sizeof(uintptr_t));
        if (place >= uses->count)
            vec_push(uses, (struct gpu_use){.gpu = gpu, .span = span});
        uses->at[place].span = span_around(uses->at[place].span, span);
        vec_push(&uses->at[place].users, (struct gpu_user){user.process, user.number,
                                                           *(const bool *)table_value(users, id)});
    }
    table_free(&places);
}

static void note_problems(const struct gpu_uses *uses, const struct profile *profile,
                          struct notes *notes)
{
    struct table noted = {0};

    vec_each (use, uses)
        if (use->gpu->problem)
            table_intern(&noted, &use->gpu->problem, sizeof use->gpu->problem);
    table_each (id, &noted)
        vec_push(notes,
                 format_text("Some figures of the GPU itself are missing: %s.",
                             profile_text(profile, *(const uint32_t *)table_key(&noted, id))));
    table_free(&noted);
}

static void note_sharing(const struct gpu_uses *uses, struct notes *notes)
{
    double most = 0;

    vec_each (use, uses)
        most = fmax(most, gpu_peak(&use->sums, GPU_PROCESSES));
    if (most > 1)
        vec_push(
            notes,
            format_text("Shared GPU: up to %.0f processes were on one GPU. " TURNS_MEANING, most));
}

static int compare_uses(const void *left, const void *right)
{
    const struct gpu_use *a = left, *b = right;

    return ORDER(gpu_lost_share(&b->sums), gpu_lost_share(&a->sums))
               ?: ORDER(a->users.at[0].process, b->users.at[0].process)
                      ?: ORDER(a->users.at[0].device, b->users.at[0].device);
}

void gpu_uses_compute(struct gpu_uses *uses, const struct profile *profile, struct notes *notes)
{
    struct table users = {.value_size = sizeof(bool)}; /* struct owned to `has_kernels` */
    size_t kept = 0;

    if (!table_count(&profile->hardware.gpus))
        return;
    find_users(&users, profile);
    group_by_gpu(uses, profile, &users);
    table_free(&users);
    note_problems(uses, profile, notes);
    vec_each (use, uses) {
        use->sums = gpu_sums_within(use->gpu, use->span);
        if (use->sums.readings > 0)
            uses->at[kept++] = *use;
        else
            vec_free(&use->users);
    }
    uses->count = kept;
    vec_sort(uses, compare_uses);
    note_sharing(uses, notes);
}

void gpu_uses_free(struct gpu_uses *uses)
{
    vec_each (use, uses)
        vec_free(&use->users);
    vec_free(uses);
}
