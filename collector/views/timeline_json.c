/* The slices for page/timeline.js, which gives their layout. */
#include <inttypes.h>

#include "collector/timeline/slices.h"
#include "collector/util/escape.h"
#include "collector/views/advice.h"

enum {
    MOST_IN_A_PAGE = 60000 /* calls, and operations; so a page has at most about 8 MB */
};

struct page {
    FILE *out;
    struct slices slices;
    struct table looks;   /* what many slices share: name, category and details, as JSON */
    struct table kernels; /* whole names, which can be too long to repeat in each look */
    VEC(char *) tracks;
    size_t count;
};

static void add_track(void *context, const struct track *track)
{
    struct page *page = context;

    vec_push(&page->tracks,
             format_text(
                 "{\"pid\":%u,\"kind\":%d,\"device\":%u,\"number\":%u,\"lane\":%u,\"name\":\"%s\"}",
                 page->slices.profile->processes.at[track->process].pid, track->kind, track->device,
                 track->number, track->lane, track->name));
}

static uint32_t look_of(struct page *page, const struct slice *slice)
{
    char *text = NULL;
    size_t size = 0;
    FILE *look = open_memstream(&text, &size);

    if (!look)
        exit(fail(EXIT_FAILURE, "out of memory"));
    fputs("{\"name\":", look);
    put_json(look, table_key(&page->slices.texts, slice->name));
    if (slice->kernel)
        fprintf(look, ",\"kernel\":%u",
                table_intern(&page->kernels, &slice->kernel, sizeof slice->kernel));
    fprintf(look, ",\"category\":\"%s\",\"details\":[", slice->category);
    for (size_t i = 0, shown = 0; i < slice->detail_count; i++) {
        const struct detail *detail = &slice->details[i];

        if (detail->is_own)
            continue;
        fprintf(look, "%s[\"%s\",", shown++ ? "," : "", detail->name);
        if (detail->text)
            put_json(look, detail->text);
        else
            fprintf(look, "%" PRId64, detail->number);
        fputc(']', look);
    }
    fputs("]}", look);
    fclose(look);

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
    fprintf(page->out, "%s[%u,%" PRId64 ",%.0f,%u,%u]", page->count++ ? "," : "", slice->track,
            slice->span.start, span_length(slice->span), look_of(page, slice), call + 1);
}

void put_timeline_json(FILE *out, const struct profile *profile, bool full_names)
{
    struct page page = {
        out,
        {profile, full_names, MOST_IN_A_PAGE, add_track, put_slice, .context = &page},
        .count = 0};

    fputs("{\"slices\":[", out);
    slices_visit(&page.slices);
    fputs("],\n\"tracks\":[", out);
    vec_each (track, &page.tracks) {
        fprintf(out, "%s%s", track == page.tracks.at ? "" : ",\n", *track);
        free(*track);
    }
    fputs("],\n\"looks\":[", out);
    table_each (id, &page.looks)
        fprintf(out, "%s%s", id ? ",\n" : "", (const char *)table_key(&page.looks, id));
    fputs("],\n\"kernels\":[", out);
    table_each (id, &page.kernels) {
        const char *name;

        memcpy(&name, table_key(&page.kernels, id), sizeof name);
        fputs(id ? ",\n" : "", out);
        put_json(out, name);
    }
    fprintf(out, "],\"is_cut\":%s}", page.slices.is_cut ? "true" : "false");
    vec_free(&page.tracks);
    table_free(&page.looks);
    table_free(&page.kernels);
    slices_free(&page.slices);
}
