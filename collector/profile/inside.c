#include "collector/profile/inside.h"

enum {
    MOST_PCS = 1 << 20 /* pairs of instruction and reason */
};

void inside_read(struct profile *profile, struct fields *fields)
{
    static const char over_limit[] = "pc_limit_samples";
    uint32_t process = field_id(fields, profile->processes.count);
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
        fields->malformed = entries.malformed || MAX(MAX(key.function, key.file), key.reason) >=
                                                     table_count(&profile->strings);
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

static int compare_insides(const void *left, const void *right)
{
    const struct inside *a = left, *b = right;
    return ORDER(b->samples, a->samples) ?: ORDER(a->function, b->function);
}

/* The index that a key has in its own list; `count` if it is new. */
static size_t place_of(struct table *places, const void *key, size_t size, size_t count)
{
    size_t *place = table_get(places, key, size); /* plus 1 */

    *place = *place ?: count + 1;
    return *place - 1;
}

static void add(struct insides *insides, struct table *places, const struct pc_fields *pc,
                double samples)
{
    size_t at = place_of(places, &pc->function, sizeof pc->function, insides->count);
    uint32_t stall_key[] = {pc->function, pc->reason};

    if (at == insides->count)
        vec_push(insides, (struct inside){.function = pc->function});

    struct inside *inside = &insides->at[at];
    inside->samples += samples;
    at = place_of(places, stall_key, sizeof stall_key, inside->stalls.count);
    if (at == inside->stalls.count)
        vec_push(&inside->stalls, (struct stall){pc->reason, 0});
    inside->stalls.at[at].samples += samples;

    at = place_of(places, pc, offsetof(struct pc_fields, reason), inside->spots.count);
    if (at == inside->spots.count)
        vec_push(&inside->spots, (struct hot_spot){pc->file, pc->line, pc->offset, .samples = 0});

    struct hot_spot *spot = &inside->spots.at[at];
    spot->samples += samples;
    vec_push(&spot->stalls, (struct stall){pc->reason, samples});
    if (samples >= spot->top.samples)
        spot->top = (struct stall){pc->reason, samples};
}

/* Samples belong to no launch, so they cannot be told apart by stream or range. */
void insides_compute(struct insides *insides, const struct profile *profile)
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
            add(insides, &places, pc, *(const double *)table_value(&profile->pcs, id));
    }
    vec_each (inside, insides) {
        vec_sort(&inside->stalls, compare_stalls);
        vec_sort(&inside->spots, compare_spots);
    }
    vec_sort(insides, compare_insides);
    table_free(&places);
    table_free(&verdicts);
}

void insides_free(struct insides *insides)
{
    vec_each (inside, insides) {
        vec_each (spot, &inside->spots)
            vec_free(&spot->stalls);
        vec_free(&inside->spots);
        vec_free(&inside->stalls);
    }
    vec_free(insides);
}

const struct inside *inside_of(const struct insides *insides, const struct profile *profile,
                               const char *kernel)
{
    /* Names are interned, so equal ones are one pointer. */
    vec_each (inside, insides)
        if (profile_kernel_name(profile, inside->function) == kernel)
            return inside;
    return NULL;
}
