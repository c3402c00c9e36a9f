#include "collector/serve/pages.h"

#include "collector/serve/metrics.h"
#include "common/values.h"

#define PPROF_PATH "/debug/pprof/gpu"

enum {
    DEFAULT_SECONDS = 10,
    MOST_SECONDS = 300,
    REST_PER_WORK = 10,
};

static void drop_page(struct cached_page *page)
{
    free(page->text);
    *page = (struct cached_page){0};
}

static void answer_metrics(struct pages *pages, struct http_request *request)
{
    struct cached_page *page = &pages->metrics;

    if (now_ns() >= page->until_ns) {
        uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

        drop_page(page);
        FILE *out = open_text(&page->text, &page->size);
        rotation_aggregate(pages->rotation);
        put_metrics(out, pages->rotation, pages->targets, pages->push);
        close_text(out);
        page->until_ns = now_ns() + REST_PER_WORK * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
    }
    http_answer(request, 200, METRICS_TYPE, page->text, page->size);
}

static void end_scrape(struct pages *pages, struct scrape *scrape)
{
    struct delta *delta = &scrape->delta;
    struct bytes gzipped = {0};

    rotation_aggregate(pages->rotation);
    rotation_close_delta(pages->rotation, delta);
    pprof_pack(&delta->parts.at->pprof, delta->start_unix_ns, delta->duration_ns, &gzipped);
    http_answer(scrape->request, 200, "application/octet-stream", gzipped.at, gzipped.count);
    vec_free(&gzipped);
    delta_free(delta);
    scrape->request = NULL;
}

static struct scrape *find_place(struct pages *pages)
{
    for (struct scrape *scrape = pages->scrapes; scrape < pages->scrapes + MOST_SCRAPES; scrape++)
        if (!scrape->request)
            return scrape;
    for (struct scrape *scrape = pages->scrapes; scrape < pages->scrapes + MOST_SCRAPES; scrape++) {
        if (http_client_has_left(scrape->request)) {
            end_scrape(pages, scrape);
            return scrape;
        }
    }
    return NULL;
}

static void begin_scrape(struct pages *pages, struct http_request *request)
{
    const char *asked = http_parameter(request, "seconds");
    double seconds = DEFAULT_SECONDS;

    if (asked && (parse_duration(asked, &seconds) || seconds < 1 || seconds > MOST_SECONDS)) {
        http_answer_text(request, 400, "seconds must be a number from 1 to 300\n");
        return;
    }

    struct scrape *scrape = find_place(pages);
    if (!scrape) {
        http_answer_text(request, 429, "8 profiles are being taken already; try again later\n");
        return;
    }
    rotation_aggregate(pages->rotation);
    rotation_open_delta(pages->rotation, &scrape->delta, false);
    scrape->request = request;
    scrape->due_ns = scrape->delta.start_ns + (uint64_t)(seconds * 1e9);
    http_hold(request);
}

void pages_answer(void *context, struct http_request *request, const char *path)
{
    struct pages *pages = context;

    if (strcmp(path, HEALTH_PATH) == 0)
        http_answer_text(request, 200, "ok\n");
    else if (strcmp(path, "/metrics") == 0)
        answer_metrics(pages, request);
    else if (strcmp(path, "/") == 0)
        page_queue_add(&pages->reports, request);
    else if (strcmp(path, PPROF_PATH) == 0)
        begin_scrape(pages, request);
    else
        http_answer_text(request, 404,
                         "not found; try /, /metrics, " HEALTH_PATH " or " PPROF_PATH
                         "?seconds=10\n");
}

bool pages_poll(struct pages *pages)
{
    uint64_t now = now_ns();

    for (struct scrape *scrape = pages->scrapes; scrape < pages->scrapes + MOST_SCRAPES; scrape++)
        if (scrape->request && now >= scrape->due_ns)
            end_scrape(pages, scrape);
    if (now >= pages->metrics.until_ns)
        drop_page(&pages->metrics);
    return page_queue_poll(&pages->reports, pages->rotation);
}

void pages_finish(struct pages *pages)
{
    for (struct scrape *scrape = pages->scrapes; scrape < pages->scrapes + MOST_SCRAPES; scrape++)
        if (scrape->request)
            end_scrape(pages, scrape);
    drop_page(&pages->metrics);
    page_queue_finish(&pages->reports);
}
