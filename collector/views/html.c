/* The report as one page that needs no network. Data goes in as JSON; page/page.js draws it. */
#include "collector/util/embed.h"
#include "collector/views/page_stacks.h"
#include "collector/views/page_template.h"
#include "collector/views/page_totals.h"
#include "collector/views/timeline_json.h"
#include "collector/views/views.h"

/* The files of page/ that make the report's script, in the order in which they run. */
#define SCRIPTS(X)                                                                                 \
    X(data)                                                                                        \
    X(scope)                                                                                       \
    X(search)                                                                                      \
    X(widgets)                                                                                     \
    X(tables)                                                                                      \
    X(spans)                                                                                       \
    X(charts)                                                                                      \
    X(reading_place)                                                                               \
    X(losses)                                                                                      \
    X(findings)                                                                                    \
    X(overview)                                                                                    \
    X(modules)                                                                                     \
    X(flame_tree)                                                                                  \
    X(flame)                                                                                       \
    X(kernels)                                                                                     \
    X(inside)                                                                                      \
    X(ranks)                                                                                       \
    X(memory)                                                                                      \
    X(hangs)                                                                                       \
    X(hardware)                                                                                    \
    X(tracks)                                                                                      \
    X(timeline_rows)                                                                               \
    X(timeline_choice)                                                                             \
    X(timeline_canvas)                                                                             \
    X(concurrency)                                                                                 \
    X(timeline)                                                                                    \
    X(page)

#define EMBED_SCRIPT(name) EMBED(name##_js, "collector/views/page/" #name ".js");
#define PUT_SCRIPT(name) fputs(name##_js, out);

SCRIPTS(EMBED_SCRIPT)
EMBED(page_html, "collector/views/page/page.html");
EMBED(report_css, "collector/views/page/report.css");
EMBED(uplot_css, "third_party/uplot/bundle.min.css");
EMBED(uplot_js, "third_party/uplot/bundle.min.js");
EMBED(uplot_licence, "third_party/uplot/LICENSES");

int view_html_with_end(FILE *out, const struct report *report, const struct view_options *options,
                       page_end_writer *put_end, void *context)
{
    const char *rest = put_until_marker(out, page_html);

    fputs(uplot_css, out);
    put_page_style(out);
    fputs(report_css, out);
    rest = put_until_marker(out, rest);
    view_json(out, report, options);
    rest = put_until_marker(out, rest);
    put_stacks_json(out, report, options->full_names);
    rest = put_until_marker(out, rest);
    put_totals_json(out, &report->estimate);
    rest = put_until_marker(out, rest);
    put_timeline_json(out, report->estimate.profile);
    rest = put_until_marker(out, rest);
    fprintf(out, "/*%s*/\n%s", uplot_licence, uplot_js);
    rest = put_until_marker(out, rest);
    put_page_basics(out);
    SCRIPTS(PUT_SCRIPT)
    rest = put_until_marker(out, rest);
    if (put_end)
        put_end(out, context);
    fputs(rest, out);
    return 0;
}

int view_html(FILE *out, const struct report *report, const struct view_options *options)
{
    return view_html_with_end(out, report, options, NULL, NULL);
}
