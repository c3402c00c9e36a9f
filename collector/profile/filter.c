#include "collector/profile/filter.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/base.h"

const char *pattern_compile(struct pattern *pattern, const char *text)
{
    static char why[128];

    if (pattern->is_set)
        regfree(&pattern->regex);

    int error = regcomp(&pattern->regex, text, REG_EXTENDED | REG_NOSUB);
    pattern->is_set = !error;
    if (!error)
        return NULL;
    regerror(error, &pattern->regex, why, sizeof why);
    return why;
}

bool pattern_matches(const struct pattern *pattern, const char *text)
{
    return !pattern->is_set || regexec(&pattern->regex, text, 0, NULL, 0) == 0;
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
