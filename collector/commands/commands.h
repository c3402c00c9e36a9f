/* The commands and their options. These tables drive parsing, help, the man page and completion. */
#pragma once

#include <stdio.h>

#include "collector/capture/session.h"
#include "collector/profile/filter.h"
#include "collector/serve/options.h"

#define DEFAULT_RECORDING "profile.gputap"

/* Everything that any command can be told. A choice is an index into its option's list. */
struct arguments {
    char **operands;
    size_t operand_count;
    const char *output;
    struct session_options session;
    struct filter filter;
    struct serve_options serve;
    struct optional ago;
    unsigned format, provider;
    double pc_rate;    /* or 0 */
    const char *step;  /* the name of a range */
    const char *split; /* the name of a label */
    struct optional measure, fail_above, rows, interval, delay, steps;
    bool full_names, details, quiet, idle, follows_profiler, counters, injects;
};

enum value_type {
    VALUE_NONE,
    VALUE_TEXT,
    VALUE_TEXTS, /* it may be given many times */
    VALUE_PATH,
    VALUE_PID,
    VALUE_CHOICE,
    VALUE_OPTIONAL_CHOICE,
    VALUE_SECONDS, /* above 0 */
    VALUE_MOMENT,
    VALUE_WHOLE_NUMBER,
    VALUE_PERCENT,
    VALUE_SIZE,
    VALUE_RATE,
    VALUE_PATTERN,
};

struct cli_option {
    char letter; /* or 0 */
    const char *name;
    enum value_type type;
    size_t offset;     /* in struct arguments */
    const char *value; /* its name in help; for a choice, the list, as "a|b" */
    const char *help;
};

enum {
    MOST_OPTIONS = 24
};

struct command {
    const char *name, *operands, *summary, *description;
    size_t least_operands, most_operands;
    bool runs_command; /* its operands are a command, and end its own options */
    const struct cli_option *options[MOST_OPTIONS + 1];
    int (*run)(const struct arguments *arguments); /* returns the exit code */
};

/* Ends with an entry without a name. */
extern const struct command commands[];

/* Returns -1 if the command should run, or else the exit code. */
int parse_arguments(const struct command *command, int argc, char **argv,
                    struct arguments *arguments);
void arguments_free(struct arguments *arguments);

/* Returns NULL, or says what is wrong. */
const char *parse_whole_number(const char *text, double least, double *number);

void put_overview(FILE *out);
void put_command_help(FILE *out, const struct command *command);

int run_record(const struct arguments *arguments);
int run_report(const struct arguments *arguments);
int run_advise(const struct arguments *arguments);
int run_top(const struct arguments *arguments);
int run_diff(const struct arguments *arguments);
int run_events(const struct arguments *arguments);
int run_serve(const struct arguments *arguments);
int run_doctor(const struct arguments *arguments);
int run_generate(const struct arguments *arguments);
