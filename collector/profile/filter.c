#include "collector/profile/filter.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gputap/messages.h>

#include "collector/util/demangle.h"
#include "collector/util/escape.h"
#include "common/base.h"
#include "common/values.h"

#define ELLIPSIS "…" /* ends a name that was cut to fit */

const char *pattern_compile(struct pattern *pattern, const char *text)
{
    static char why[128];

    pattern_free(pattern);

    int error = regcomp(&pattern->regex, text, REG_EXTENDED | REG_NOSUB);
    pattern->is_set = pattern->has_regex = !error;
    if (!error)
        return NULL;
    regerror(error, &pattern->regex, why, sizeof why);
    return why;
}

static bool is_cut(const char *text, size_t length)
{
    size_t mark = strlen(ELLIPSIS);

    return length > mark && memcmp(text + length - mark, ELLIPSIS, mark) == 0;
}

/* Tells a C++ name that is no regular expression, such as f<{lambda()#1}>, from a mistake. */
static bool looks_like_name(const char *text)
{
    size_t length;
    const char *start = value_trim(text, &length);
    int open = 0;

    for (size_t i = 0; i < length; i++)
        open += (strchr("([{", start[i]) != NULL) - (strchr(")]}", start[i]) != NULL);
    return (isalpha((unsigned char)*start) || *start == '_' || *start == '(') &&
           (!open || is_cut(start, length));
}

const char *pattern_compile_or_name(struct pattern *pattern, const char *text)
{
    const char *why = pattern_compile(pattern, text);

    if (why && !looks_like_name(text))
        return why;
    if (value_is(text,
                 GPUTAP_WHOLE_GRAPH)) /* a set of letters, which nearly any name would match */
        pattern_free(pattern);
    pattern->is_set = true;
    pattern->name = text;
    return NULL;
}

void pattern_free(struct pattern *pattern)
{
    if (pattern->has_regex)
        regfree(&pattern->regex);
    *pattern = (struct pattern){0};
}

/* Whether `pasted` is a part of the name as reports print it, all of it, or its start and a cut. */
static bool is_pasted_from(const char *pasted, const char *name)
{
    size_t length;
    const char *start = value_trim(pasted, &length);
    char *shown = printable_text(name);
    bool matches = strstr(shown, pasted) ||
                   (is_cut(start, length) ? strncmp(shown, start, length - strlen(ELLIPSIS)) == 0
                                          : strncmp(shown, start, length) == 0 && !shown[length]);

    free(shown);
    return matches;
}

bool pattern_matches(const struct pattern *pattern, const char *text)
{
    if (!pattern->is_set || (pattern->has_regex && regexec(&pattern->regex, text, 0, NULL, 0) == 0))
        return true;
    if (!pattern->name)
        return false;

    char *short_name = shorten(text);
    bool matches = is_pasted_from(pattern->name, text) || is_pasted_from(pattern->name, short_name);
    free(short_name);
    return matches;
}

bool filter_keeps_process(const struct filter *filter, uint32_t pid, const char *name)
{
    char number[16];

    snprintf(number, sizeof number, "%u", pid);
    return !filter->process || strcmp(filter->process, number) == 0 ||
           strcmp(filter->process, name) == 0;
}

bool filter_keeps_label(const struct filter *filter, const char *name, const char *value)
{
    size_t length = strlen(name);

    return filter->process && strncmp(filter->process, name, length) == 0 &&
           filter->process[length] == '=' && strcmp(filter->process + length + 1, value) == 0;
}

bool filter_keeps_place(const struct filter *filter, uint32_t device, uint32_t stream)
{
    return (!filter->device.is_set || filter->device.value == device) &&
           (!filter->stream.is_set || filter->stream.value == stream);
}

double filter_share_of(const struct filter *filter, uint64_t start_ns, uint64_t length_ns)
{
    double from = filter->from.is_set ? filter->from.value : 0;
    double to = filter->to.is_set ? filter->to.value : INFINITY;
    double start = to_seconds(start_ns), end = start + to_seconds(length_ns);

    if (start >= from && end <= to)
        return 1;
    return end > start ? MAX(MIN(end, to) - MAX(start, from), 0) / (end - start) : 0;
}

bool filter_needs_samples(const struct filter *filter)
{
    return filter->device.is_set || filter->stream.is_set || filter->range.is_set;
}

bool filter_is_set(const struct filter *filter)
{
    return filter_needs_samples(filter) || filter->process || filter->kernel.is_set ||
           filter->from.is_set || filter->to.is_set;
}
