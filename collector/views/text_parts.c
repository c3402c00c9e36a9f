#include "collector/views/text_parts.h"

#include <sys/ioctl.h>

#include "collector/util/demangle.h"
#include "collector/util/escape.h"

enum {
    NARROWEST_NAME = 40,
    ROWS_IN_BRIEF = 10
};

struct label as_margin(struct interval interval)
{
    double percent = percent_of(interval.margin, interval.value);
    struct label label;

    snprintf(label.text, sizeof label.text, "%.*f%%", percent < 99.5, MIN(percent, 9999));
    return label;
}

struct label as_total(const struct estimate *estimate)
{
    struct label time = as_time(estimate->gpu_ns.value), label;

    if (estimate->is_at_least)
        snprintf(label.text, sizeof label.text, "at least %.12s", time.text);
    else
        snprintf(label.text, sizeof label.text, "%.12s ± %.6s", time.text,
                 as_margin(estimate->gpu_ns).text);
    return label;
}

void put_kernel_name(FILE *out, const char *name, bool full, size_t room)
{
    char *short_name = shorten(name);

    if (full || !room)
        put_text(out, full ? name : short_name);
    else
        put_text_fitted(out, short_name, room, false);
    fputc('\n', out);
    free(short_name);
}

int put_group(FILE *out, const struct profile *profile, uint32_t group)
{
    char *title = printable_text(profile_text(profile, group));
    int width = group ? fprintf(out, "%s: ", title) : 0;

    free(title);
    return width;
}

void put_wrapped(FILE *out, const char *text, size_t indent, size_t columns)
{
    size_t column = indent;

    for (size_t length; (length = strcspn(text, " "));
         text += length + strspn(text + length, " ")) {
        if (column > indent && column + 1 + length > columns) {
            fprintf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        column += (size_t)fprintf(out, "%s%.*s", column ? " " : "", (int)length, text);
    }
    fputc('\n', out);
}

void put_paragraph(FILE *out, const char *heading, const char *text, size_t columns)
{
    put_wrapped(out, text, (size_t)fprintf(out, "   %-9s", heading), columns);
}

size_t rows_to_show(size_t count, const struct view_options *options)
{
    return options->details ? count : MIN(count, ROWS_IN_BRIEF);
}

void put_rest(FILE *out, size_t count, const struct view_options *options)
{
    if (rows_to_show(count, options) < count)
        fprintf(out, "and %zu more, which --details lists\n", count - rows_to_show(count, options));
}

void put_notes(FILE *out, const struct report *report)
{
    vec_each (note, &report->notes) {
        put_text(out, *note);
        fputc('\n', out);
    }
}

void put_losses(FILE *out, const struct profile *profile)
{
    bool any = false;

    fputs("Lost:", out);
    table_each (id, &profile->losses) {
        uint64_t count = *(const uint64_t *)table_value(&profile->losses, id);
        if (!count)
            continue;
        fputs(any ? ", " : " ", out);
        put_text(out, table_key(&profile->losses, id));
        fprintf(out, " %s", as_count((double)count).text);
        any = true;
    }
    fputs(any ? "\n" : " nothing\n", out);
}

size_t terminal_columns(FILE *out)
{
    struct winsize size;
    return ioctl(fileno(out), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

size_t room_after(int used, const struct view_options *options)
{
    if (!options->columns)
        return 0;
    return MAX(options->columns, (size_t)used + NARROWEST_NAME) - (size_t)used;
}
