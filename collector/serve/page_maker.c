/*
 * Makes the live page, in a helper process: reading a minute of records can take a second, and a
 * timeline much longer. The helper takes one order, sends one receipt and ends.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "collector/serve/live_json.h"
#include "collector/util/embed.h"
#include "collector/util/files.h"
#include "collector/util/helper.h"
#include "collector/views/page_template.h"
#include "collector/views/views.h"

#define LEAST_REFRESH_SECONDS 3.0

enum {
    REFRESH_PER_WORK = 20, /* so that a page left open takes a twentieth of a core at most */
};

EMBED(live_html, "collector/serve/page/live.html");
EMBED(live_css, "collector/serve/page/live.css");
EMBED(live_bar_js, "collector/serve/page/bar.js");
EMBED(live_js, "collector/serve/page/live.js");

static void put_live_parts(FILE *out, void *context)
{
    double work_seconds = to_seconds(clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    const char *rest = put_until_marker(out, live_html);

    fputs(live_css, out);
    rest = put_until_marker(out, rest);
    put_live_json(out, context, MAX(LEAST_REFRESH_SECONDS, REFRESH_PER_WORK * work_seconds));
    rest = put_until_marker(out, rest);
    fputs(live_bar_js, out);
    fputs(live_js, out);
    fputs(rest, out);
}

static char *title_of(const struct live_view *shown)
{
    const struct page_order *order = shown->order;
    struct label from = as_utc(to_seconds(shown->excerpt.from_unix_ns));

    if (*shown->problem)
        return format_text("%s", order->host);
    if (*order->query.timeline)
        return format_text("%s, slowdown at %s", order->host, from.text);
    if (order->query.at)
        return format_text("%s, as of %s", order->host, as_utc((double)order->query.at).text);
    return format_text("%s, live since %s", order->host, from.text + strlen("2026-01-31 "));
}

static void put_page(FILE *out, struct live_view *shown)
{
    struct report report;
    char *title = title_of(shown);

    report_compute(&report, &shown->excerpt.profile);
    view_html_with_end(out, &report, &(struct view_options){.title = title}, put_live_parts, shown);
    report_free(&report);
    free(title);
}

/* A report's content security policy allows no request. This page may ask its own server. */
static int write_page(int fd, const char *text)
{
    static const char policy[] = "default-src 'none';", addition[] = "connect-src 'self'; ";
    const char *rest = strstr(text, policy) ?: text;

    return write_all(fd, text, (size_t)(rest - text))
               ?: write_all(fd, addition, rest == text ? 0 : strlen(addition))
                      ?: write_all(fd, rest, strlen(rest));
}

/*
 * It keeps the collector's priority, or it would never finish on a node whose cores are all busy.
 */
static void make_page(void)
{
    struct page_order order;
    struct live_view shown;
    char *text;
    size_t size;
    int tail;

    if (packet_receive(HELPER_SOCKET, &order, sizeof order, &tail, 0) != sizeof order)
        return;
    live_view_load(&shown, &order, tail);

    FILE *out = open_text(&text, &size);
    put_page(out, &shown);
    close_text(out);

    /* It may get the number of standard error, and so is made after all that could warn. */
    int page = memfd_create(PAGE_HELPER_NAME, MFD_CLOEXEC);
    if (page >= 0 && !write_page(page, text)) {
        struct page_receipt receipt = {shown.status, .cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID)};

        memcpy(receipt.problem, shown.problem, sizeof receipt.problem);
        packet_send(HELPER_SOCKET, &receipt, sizeof receipt, page, 0);
    }
    free(text);
    live_view_free(&shown);
}

HELPER_MAIN(PAGE_HELPER_NAME, make_page)
