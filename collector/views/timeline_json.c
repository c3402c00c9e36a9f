#include "collector/views/timeline_json.h"

#include "collector/timeline/slices.h"
#include "collector/views/rank_json.h"

enum {
    MOST_IN_A_PAGE = 60000 /* calls, and operations; so a page has at most about 8 MB */
};

/* A slice's look is what many slices share: its name, category and details. */
struct page {
    struct json *json;
    struct slices slices;
    struct table looks;       /* each as JSON */
    struct table kernels;     /* whole names, which can be too long to repeat in each look */
    VEC(struct track) tracks; /* which own their names */
};

static void add_track(void *context, const struct track *track)
{
    struct page *page = context;
    struct track copy = *track;

    copy.name = format_text("%s", track->name);
    vec_push(&page->tracks, copy);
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
        if (detail->text)
            json_string(json, NULL, detail->text);
        else
            json_int(json, NULL, detail->number);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static uint32_t look_of(struct page *page, const struct slice *slice)
{
    char *text;
    size_t size;
    FILE *stream = open_text(&text, &size);
    struct json *json = json_new(stream);

    put_look(json, page, slice);
    json_free(json);
    close_text(stream);

    uint32_t id = table_intern(&page->looks, text, size);
    free(text);
    return id;
}

static void put_slice(void *context, const struct slice *slice)
{
    struct page *page = context;
    uint32_t call =
        slice->call ? (uint32_t)(slice->call - page->slices.profile->timeline.calls.at) : NO_ID;

    if (slice->operation)
        call = slice->operation->call;
    json_begin_array(page->json, NULL);
    json_uint(page->json, NULL, slice->track);
    json_int(page->json, NULL, slice->span.start);
    json_rounded(page->json, NULL, span_length(slice->span));
    json_uint(page->json, NULL, look_of(page, slice));
    json_uint(page->json, NULL, call == NO_ID ? 0 : call + 1);
    json_end_array(page->json);
}

static void put_track(struct json *json, const struct profile *profile, const struct track *track)
{
    json_begin_object(json, NULL);
    put_process_json(json, profile, track->process);
    json_uint(json, "process", track->process);
    json_uint(json, "kind", track->kind);
    json_uint(json, "device", track->device);
    json_uint(json, "number", track->number);
    json_uint(json, "lane", track->lane);
    json_string(json, "name", track->name);
    json_end_object(json);
}

void put_timeline_json(FILE *out, const struct profile *profile, bool full_names)
{
    struct json *json = json_new(out);
    struct page page = {
        .json = json,
        .slices = {profile, full_names, MOST_IN_A_PAGE, add_track, put_slice, .context = &page}};

    json_begin_object(json, NULL);
    json_begin_array(json, "slices");
    slices_visit(&page.slices);
    json_end_array(json);

    json_begin_array(json, "tracks");
    vec_each (track, &page.tracks) {
        json_break_line(json);
        put_track(json, profile, track);
        free((char *)track->name);
    }
    json_end_array(json);

    json_begin_array(json, "looks");
    table_each (id, &page.looks) {
        json_break_line(json);
        json_embed(json, NULL, table_key(&page.looks, id));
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
    table_free(&page.looks);
    table_free(&page.kernels);
    slices_free(&page.slices);
}
