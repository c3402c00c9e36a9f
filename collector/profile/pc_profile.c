#include "collector/profile/pc_profile.h"

#include "collector/profile/numbering.h"

enum {
    MOST_PCS = 1 << 20 /* pairs of instruction and reason */
};

void pc_profile_read(struct profile *profile, struct fields *fields)
{
    static const char over_limit[] = "pc_limit_samples";
    uint32_t process = field_process(profile, fields);
    uint64_t time_ns = field_number(fields), device = field_number(fields),
             factor = field_number(fields);
    struct fields entries = field_bytes(fields);
    const struct filter *filter = profile->filter;

    if (fields->malformed || !profile->processes.at[process].kept ||
        !filter_share_of(filter, time_ns, 0) ||
        (filter->device.is_set && filter->device.value != (double)device))
        return;
    profile->pc_factor = (uint32_t)factor;
    profile->pcs.value_size = sizeof(double);
    while (fields_left(&entries)) {
        struct pc_fields key;

        field_words(&entries, &key, sizeof key);
        uint64_t samples = field_number(&entries);
        key.function = string_id(profile, key.function, &entries.malformed);
        key.file = string_id(profile, key.file, &entries.malformed);
        key.reason = string_id(profile, key.reason, &entries.malformed);
        fields->malformed = entries.malformed;
        if (fields->malformed)
            return;
        if (key.line)
            key.offset = 0;
        if (table_count(&profile->pcs) < MOST_PCS ||
            table_find(&profile->pcs, &key, sizeof key) != NO_ID)
            *(double *)table_get(&profile->pcs, &key, sizeof key) += (double)samples;
        else
            *(uint64_t *)table_get(&profile->losses, over_limit, strlen(over_limit)) += samples;
    }
}

static int compare_stalls(const void *left, const void *right)
{
    const struct stall *a = left, *b = right;
    return ORDER(b->samples, a->samples) ?: ORDER(a->reason, b->reason);
}

static int compare_spots(const void *left, const void *right)
{
    const struct hot_spot *a = left, *b = right;
    return ORDER(b->samples, a->samples) ?: ORDER(a->line, b->line) ?: ORDER(a->offset, b->offset);
}

static int compare_pc_profiles(const void *left, const void *right)
{
    const struct pc_profile *a = left, *b = right;
    return ORDER(b->samples, a->samples) ?: ORDER(a->function, b->function);
}

/* The index that a key has in its own list; `count` if it is new. */
static size_t place_of(struct table *places, const void *key, size_t size, size_t count)
{
    size_t *place = table_get(places, key, size); /* plus 1 */

    *place = *place ?: count + 1;
    return *place - 1;
}

static void add(struct pc_profiles *pc_profiles, struct table *places, const struct pc_fields *pc,
                double samples)
{
    size_t at = place_of(places, &pc->function, sizeof pc->function, pc_profiles->count);
    uint32_t stall_key[] = {pc->function, pc->reason};

    if (at == pc_profiles->count)
        vec_push(pc_profiles, (struct pc_profile){.function = pc->function});

    struct pc_profile *pc_profile = &pc_profiles->at[at];
    pc_profile->samples += samples;
    at = place_of(places, stall_key, sizeof stall_key, pc_profile->stalls.count);
    if (at == pc_profile->stalls.count)
        vec_push(&pc_profile->stalls, (struct stall){pc->reason, 0});
    pc_profile->stalls.at[at].samples += samples;

    at = place_of(places, pc, offsetof(struct pc_fields, reason), pc_profile->spots.count);
    if (at == pc_profile->spots.count)
        vec_push(&pc_profile->spots,
                 (struct hot_spot){pc->file, pc->line, pc->offset, .samples = 0});

    struct hot_spot *spot = &pc_profile->spots.at[at];
    spot->samples += samples;
    vec_push(&spot->stalls, (struct stall){pc->reason, samples});
    if (samples >= spot->top.samples)
        spot->top = (struct stall){pc->reason, samples};
}

/* Samples belong to no launch, so they cannot be told apart by stream or range. */
void pc_profiles_compute(struct pc_profiles *pc_profiles, const struct profile *profile)
{
    struct table places = {.value_size = sizeof(size_t)}, verdicts = {.value_size = sizeof(int)};

    table_each (id, &profile->pcs) {
        const struct pc_fields *pc = table_key(&profile->pcs, id);
        int *verdict = table_get(&verdicts, &pc->function, sizeof pc->function);

        if (!*verdict)
            *verdict = pattern_matches(&profile->filter->kernel,
                                       profile_kernel_name(profile, pc->function))
                           ? 1
                           : -1;
        if (*verdict > 0)
            add(pc_profiles, &places, pc, *(const double *)table_value(&profile->pcs, id));
    }
    vec_each (pc_profile, pc_profiles) {
        vec_sort(&pc_profile->stalls, compare_stalls);
        vec_sort(&pc_profile->spots, compare_spots);
    }
    vec_sort(pc_profiles, compare_pc_profiles);
    table_free(&places);
    table_free(&verdicts);
}

void pc_profiles_free(struct pc_profiles *pc_profiles)
{
    vec_each (pc_profile, pc_profiles) {
        vec_each (spot, &pc_profile->spots)
            vec_free(&spot->stalls);
        vec_free(&pc_profile->spots);
        vec_free(&pc_profile->stalls);
    }
    vec_free(pc_profiles);
}

const struct pc_profile *pc_profile_of(const struct pc_profiles *pc_profiles,
                                       const struct profile *profile, const char *kernel)
{
    /* Names are interned, so equal ones are one pointer. */
    vec_each (pc_profile, pc_profiles)
        if (profile_kernel_name(profile, pc_profile->function) == kernel)
            return pc_profile;
    return NULL;
}
