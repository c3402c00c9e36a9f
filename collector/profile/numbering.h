/*
 * Turns the numbers that a recording gives its strings, processes and so on into the profile's ids.
 * They differ once a profile holds several recordings. Check `malformed` before using a result.
 */
#pragma once

#include "collector/profile/profile.h"

static inline uint32_t id_in(const struct ids *ids, uint64_t number, bool *malformed)
{
    *malformed |= number >= ids->count;
    return number < ids->count ? ids->at[number] : 0;
}

static inline uint32_t string_id(const struct profile *profile, uint64_t number, bool *malformed)
{
    return id_in(&profile->reading.strings, number, malformed);
}

static inline uint32_t process_id(const struct profile *profile, uint64_t number, bool *malformed)
{
    return id_in(&profile->reading.processes, number, malformed);
}

static inline uint32_t site_id(const struct profile *profile, uint64_t number, bool *malformed)
{
    return id_in(&profile->reading.sites, number, malformed);
}

/* A time of the recording that is being read, as the profile keeps it. */
static inline int64_t shifted_time(const struct profile *profile, uint64_t time_ns)
{
    return CLAMP((int64_t)MIN(time_ns, FARTHEST_NS) + profile->reading.shift_ns, -FARTHEST_NS,
                 FARTHEST_NS);
}

static inline uint32_t field_string(const struct profile *profile, struct fields *fields)
{
    return string_id(profile, field_number(fields), &fields->malformed);
}

static inline uint32_t field_process(const struct profile *profile, struct fields *fields)
{
    return process_id(profile, field_number(fields), &fields->malformed);
}

static inline uint32_t field_site(const struct profile *profile, struct fields *fields)
{
    return site_id(profile, field_number(fields), &fields->malformed);
}

static inline uint32_t field_variant(const struct profile *profile, struct fields *fields)
{
    return id_in(&profile->reading.variants, field_number(fields), &fields->malformed);
}

static inline uint32_t field_frame(const struct profile *profile, struct fields *fields)
{
    return id_in(&profile->reading.frames, field_number(fields), &fields->malformed);
}

static inline uint32_t field_stack(const struct profile *profile, struct fields *fields)
{
    return id_in(&profile->reading.stacks, field_number(fields), &fields->malformed);
}

static inline struct anchor_fields field_anchor(const struct profile *profile,
                                                struct fields *fields)
{
    struct anchor_fields anchor;

    field_words(fields, &anchor, sizeof anchor);
    anchor.process = process_id(profile, anchor.process, &fields->malformed);
    anchor.name = string_id(profile, anchor.name, &fields->malformed);
    return anchor;
}

/*
 * The ranks of a job have much the same variants, frames and stacks, and the profile keeps each
 * once. Returns the id of an earlier one with this key, or else `fresh`, which the caller then
 * adds.
 */
static inline uint32_t shared_id(const struct profile *profile, struct table *known,
                                 const void *key, size_t size, size_t fresh)
{
    if (profile->files < 2)
        return (uint32_t)fresh;
    known->value_size = sizeof(uint32_t);

    uint32_t *id = table_get(known, key, size); /* plus 1 */
    *id = *id ?: (uint32_t)fresh + 1;
    return *id - 1;
}
