#include "collector/views/timeline_json.h"

#include "collector/timeline/slices.h"
#include "collector/views/rank_json.h"

enum {
    MOST_IN_A_PAGE = 1000000, /* calls, and operations; each takes 10 to 25 bytes */
    DIGIT_BITS = 5,
    MORE_DIGITS = 1 << DIGIT_BITS,
};

struct packed_track {
    struct track track; /* which owns its name */
    struct bytes digits;
    size_t count;
    struct span extent;
    int64_t last_start, last_call;
};

/* A slice's look is what many slices share: its name, category and details. */
struct page {
    struct slices slices;
    struct table looks;    /* a look's key to its JSON, as a char * */
    struct bytes look_key; /* of the latest slice */
    struct table kernels;  /* whole names, which can be too long to repeat in each look */
    VEC(struct packed_track) tracks;
};

static void add_track(void *context, const struct track *track)
{
    struct page *page = context;
    struct packed_track packed = {.track = *track};

    packed.track.name = format_text("%s", track->name);
    vec_push(&page->tracks, packed);
}

/* A slice has at most one such detail. It stays with the slice, or few would share a look. */
static bool varies_much(const struct detail *detail)
{
    return strcmp(detail->name, "event") == 0 || strcmp(detail->name, "bytes") == 0;
}

static void put_look(struct json *json, struct page *page, const struct slice *slice)
{
    json_begin_object(json, NULL);
    json_string(json, "name", table_key(&page->slices.texts, slice->name));
    if (slice->kernel)
        json_uint(json, "kernel",
                  table_intern(&page->kernels, &slice->kernel, sizeof slice->kernel));
    json_string(json, "category", slice->category);
    json_begin_array(json, "details");
    for (size_t i = 0; i < slice->detail_count; i++) {
        const struct detail *detail = &slice->details[i];

        if (detail->is_own)
            continue;
        json_begin_array(json, NULL);
        json_string(json, NULL, detail->name);
        if (detail->text || varies_much(detail))
            json_string(json, NULL, detail->text);
        else
            json_int(json, NULL, detail->number);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
}

/* Categories and details' names are constants, so their addresses stand for them. */
static void make_look_key(struct bytes *key, const struct slice *slice)
{
    uintptr_t head[] = {slice->name, (uintptr_t)slice->kernel, (uintptr_t)slice->category};

    key->count = 0;
    bytes_put(key, head, sizeof head);
    for (size_t i = 0; i < slice->detail_count; i++) {
        const struct detail *detail = &slice->details[i];

        if (detail->is_own)
            continue;
        bytes_put(key, &detail->name, sizeof detail->name);
        if (detail->text)
            bytes_put(key, detail->text, strlen(detail->text) + 1);
        else if (!varies_much(detail))
            bytes_put(key, &detail->number, sizeof detail->number);
    }
}

static uint32_t look_of(struct page *page, const struct slice *slice)
{
    make_look_key(&page->look_key, slice);

    uint32_t id = table_intern(&page->looks, page->look_key.at, page->look_key.count);
    char **text = table_value(&page->looks, id);
    if (!*text) {
        size_t size;
        FILE *stream = open_text(text, &size);
        struct json *json = json_new(stream);

        put_look(json, page, slice);
        json_free(json);
        close_text(stream);
    }
    return id;
}

/* Base64 VLQ, as in source maps: the sign is the lowest bit, and the lowest digit comes first. */
static void pack(struct bytes *digits, int64_t number)
{
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint64_t rest = number < 0 ? -(uint64_t)number << 1 | 1 : (uint64_t)number << 1;

    for (; rest >= MORE_DIGITS; rest >>= DIGIT_BITS)
        vec_push(digits, (uint8_t)alphabet[MORE_DIGITS + rest % MORE_DIGITS]);
    vec_push(digits, (uint8_t)alphabet[rest]);
}

/* The number that a call shares with what it launched, or 0. */
static int64_t call_of(const struct page *page, const struct slice *slice)
{
    if (slice->call)
        return slice->call - page->slices.profile->timeline.calls.at + 1;
    return slice->operation && slice->operation->call != NO_ID ? slice->operation->call + 1 : 0;
}

static int64_t difference(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a - (uint64_t)b); /* which a damaged recording cannot overflow */
}

static void add_slice(void *context, const struct slice *slice)
{
    struct page *page = context;
    struct packed_track *packed = &page->tracks.at[slice->track];
    int64_t call = call_of(page, slice), own_number = 0;

    for (size_t i = 0; i < slice->detail_count; i++)
        if (varies_much(&slice->details[i]))
            own_number = slice->details[i].number;
    pack(&packed->digits, difference(slice->span.start, packed->last_start));
    pack(&packed->digits, MAX(difference(slice->span.end, slice->span.start), 0));
    pack(&packed->digits, look_of(page, slice));
    pack(&packed->digits, call - packed->last_call);
    pack(&packed->digits, own_number);
    if (!packed->count++)
        packed->extent = slice->span;
    packed->extent.end = MAX(packed->extent.end, slice->span.end);
    packed->last_start = slice->span.start;
    packed->last_call = call;
}

static void put_track(struct json *json, const struct profile *profile, struct packed_track *packed)
{
    const struct track *track = &packed->track;

    vec_push(&packed->digits, 0);
    json_begin_object(json, NULL);
    put_process_json(json, profile, track->process);
    json_uint(json, "kind", track->kind);
    json_uint(json, "device", track->device);
    json_uint(json, "number", track->number);
    json_uint(json, "lane", track->lane);
    json_string(json, "name", track->name);
    json_int(json, "start_ns", packed->extent.start);
    json_int(json, "end_ns", packed->extent.end);
    json_uint(json, "count", packed->count);
    json_string(json, "packed", (const char *)packed->digits.at);
    json_end_object(json);
}

void put_timeline_json(FILE *out, const struct profile *profile)
{
    struct json *json = json_new(out);
    struct page page = {
        .slices = {profile, false, MOST_IN_A_PAGE, add_track, add_slice, .context = &page},
        .looks.value_size = sizeof(char *)};

    slices_visit(&page.slices);
    json_begin_object(json, NULL);
    json_begin_array(json, "tracks");
    vec_each (packed, &page.tracks) {
        json_break_line(json);
        put_track(json, profile, packed);
        free((char *)packed->track.name);
        vec_free(&packed->digits);
    }
    json_end_array(json);

    json_begin_array(json, "looks");
    table_each (id, &page.looks) {
        char *text = *(char **)table_value(&page.looks, id);

        json_break_line(json);
        json_embed(json, NULL, text);
        free(text);
    }
    json_end_array(json);

    json_begin_array(json, "kernels");
    table_each (id, &page.kernels) {
        const char *name;

        memcpy(&name, table_key(&page.kernels, id), sizeof name);
        json_break_line(json);
        json_string(json, NULL, name);
    }
    json_end_array(json);
    json_bool(json, "is_cut", page.slices.is_cut);
    json_end_object(json);

    json_free(json);
    vec_free(&page.tracks);
    vec_free(&page.look_key);
    table_free(&page.looks);
    table_free(&page.kernels);
    slices_free(&page.slices);
}
