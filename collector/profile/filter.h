/* Which part of a recording a report is about. All zero keeps everything. */
#pragma once

#include <regex.h>
#include <stdbool.h>
#include <stdint.h>

struct pattern {
    bool is_set;
    bool has_regex;
    regex_t regex;
    const char *name; /* the text, to try as a name too; or NULL */
};

struct optional {
    bool is_set;
    double value;
};

struct filter {
    const char *process; /* a PID, a name, or LABEL=VALUE */
    struct optional device, stream;
    struct optional from, to; /* seconds from the start of the recording */
    struct pattern kernel, range;
};

/* Returns NULL, or says what is wrong with the regular expression. */
const char *pattern_compile(struct pattern *pattern, const char *text);

/*
 * The same, but a name that is pasted from a report matches too. `text` must outlive the pattern.
 */
const char *pattern_compile_or_name(struct pattern *pattern, const char *text);
void pattern_free(struct pattern *pattern);
bool pattern_matches(const struct pattern *pattern, const char *text);

bool filter_keeps_process(const struct filter *filter, uint32_t pid, const char *name);
bool filter_keeps_label(const struct filter *filter, const char *name, const char *value);
bool filter_keeps_place(const struct filter *filter, uint32_t device, uint32_t stream);

/* The share of a stretch of time that is kept; of an instant, 0 or 1. */
double filter_share_of(const struct filter *filter, uint64_t start_ns, uint64_t length_ns);

/* Whether it asks about things that are known only of timed launches. */
bool filter_needs_samples(const struct filter *filter);
bool filter_is_set(const struct filter *filter);
