#include "agent/base/options.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/base/log.h"
#include "agent/base/problems.h"
#include "common/values.h"

#define DEFAULT_PC_RATE 100
#define FALLBACK_DELAY_MINUTES 15
#define LONGEST_DELAY_SECONDS 1e9

struct options options;

struct option_spec {
    const char *name;
    const char *fallback; /* the default, as a user would type it */
    const char *(*read)(const char *value);
};

static const char *read_rate(enum launch_kind kind, const char *value)
{
    double rate;
    const char *why = parse_rate(value, &rate);

    if (!why)
        options.rate_limit[kind] = rate;
    return why;
}

static const char *read_eager_rate(const char *value)
{
    return read_rate(EAGER, value);
}

static const char *read_graph_rate(const char *value)
{
    return read_rate(GRAPH, value);
}

static const char *read_budget(const char *value)
{
    double percent = INFINITY;
    const char *why = value_is(value, "off") ? NULL : parse_percent(value, &percent);

    if (why)
        return why;
    if (percent == 0)
        return "it must be above 0; \"off\" lifts the budget";
    options.budget = percent / 100;
    return NULL;
}

static const char *read_stacks(const char *value)
{
    return parse_switch(value, &options.stacks);
}

static const char *read_captures(const char *value)
{
    options.always_watches_captures = value_is(value, "always");
    return options.always_watches_captures || value_is(value, "demand")
               ? NULL
               : "expected demand or always";
}

static const char *read_tracing(const char *value)
{
    static const char *const modes[] = {"auto", "windows", "continuous"};

    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        if (value_is(value, modes[mode])) {
            options.tracing = (enum tracing_mode)mode;
            return NULL;
        }
    }
    return "expected auto, windows or continuous";
}

static const char *read_memory(const char *value)
{
    bool is_on = value_is(value, "all");

    if (!is_on && parse_switch(value, &is_on))
        return "expected on, off or all";
    options.memory = value_is(value, "all") ? MEMORY_OF_ALL_TENSORS
                     : is_on                ? MEMORY_OF_LARGE_TENSORS
                                            : MEMORY_OFF;
    return NULL;
}

static const char *read_stuck_after(const char *value)
{
    double seconds = 0;
    const char *why = value_is(value, "off") ? NULL : parse_duration(value, &seconds);

    if (!why)
        options.stuck_after_ns = (uint64_t)(MIN(seconds, LONGEST_DELAY_SECONDS) * 1e9);
    return why;
}

static const char *read_start(const char *value)
{
    double seconds;

    options.starts_at_load = value_is(value, "load");
    if (options.starts_at_load || value_is(value, "demand"))
        return NULL;

    const char *why = parse_duration(value, &seconds);
    if (why && !strpbrk(value, "0123456789"))
        return "expected demand, load or a time such as 10m";
    /* A delay was meant, and it may be what keeps CUPTI from leaking the program's memory. */
    if (why) {
        problem_report(0, "environment", "GPUTAP_START=\"%.60s\": %s; using %dm", value, why,
                       FALLBACK_DELAY_MINUTES);
        seconds = FALLBACK_DELAY_MINUTES * 60;
    }
    options.start_ns = now_ns() + (uint64_t)(MIN(seconds, LONGEST_DELAY_SECONDS) * 1e9);
    return NULL;
}

static const char *read_visit_leak(const char *value)
{
    double megabytes = INFINITY;

    if (!value_is(value, "off") && parse_number(value, &megabytes))
        return "expected megabytes, such as 32, or \"off\" to lift the bound";
    options.visit_leak_mb = megabytes;
    return NULL;
}

static const char *read_visit_interval(const char *value)
{
    double seconds = 0;
    bool is_zero = !parse_number(value, &seconds) && seconds == 0;
    const char *why = is_zero ? NULL : parse_duration(value, &seconds);

    options.visits_regularly = !why;
    options.visit_every_ns = (uint64_t)(MIN(seconds, LONGEST_DELAY_SECONDS) * 1e9);
    return why;
}

static const char *read_cupti_path(const char *value)
{
    size_t length;

    value = value_trim(value, &length);
    if (length >= sizeof options.cupti_path)
        return "the path is too long";
    snprintf(options.cupti_path, sizeof options.cupti_path, "%.*s", (int)length, value);
    return NULL;
}

static const char *read_debug(const char *value)
{
    (void)value; /* as in parcagpu, any value turns the log on */
    log_enable_debug();
    return NULL;
}

/* As in parcagpu, 0 or less turns PC sampling on too. */
static const char *read_pc_rate(const char *value)
{
    size_t length;
    const char *text = value_trim(value, &length);
    double rate = 0;
    const char *why = parse_number(value, &rate) || rate > 0 ? parse_rate(value, &rate) : NULL;

    if (*text == '-' && strspn(text + 1, "0123456789.") + 1 == length)
        why = NULL;
    if (!why)
        options.pc_rate = rate > 0 ? rate : DEFAULT_PC_RATE;
    return why;
}

static bool read_whole_number(const char *value, double least, double most, unsigned *number)
{
    double read;

    if (parse_number(value, &read) || read != floor(read) || read < least || read > most)
        return false;
    *number = (unsigned)read;
    return true;
}

static const char *read_pc_factor(const char *value)
{
    return read_whole_number(value, 5, 31, &options.pc_factor)
               ? NULL
               : "expected a whole number from 5 to 31";
}

static const char *read_pc_buffer(const char *value)
{
    return read_whole_number(value, 0, 4096, &options.pc_buffer_mb)
               ? NULL
               : "expected whole megabytes, up to 4096";
}

/* The driver's own variable, so a bad value is not for us to report. */
static const char *read_connections(const char *value)
{
    options.connections = (unsigned)CLAMP(strtol(value, NULL, 10), 0, 1024);
    return NULL;
}

static const struct option_spec specs[] = {
    {"PARCAGPU_RATE_LIMIT", "100", read_eager_rate},
    {"PARCAGPU_GRAPH_RATE_LIMIT", "20", read_graph_rate},
    {"PARCAGPU_DEBUG", NULL, read_debug},
    {"PARCAGPU_PC_SAMPLING_RATE", NULL, read_pc_rate},
    {"PARCAGPU_SAMPLING_FACTOR", "20", read_pc_factor},
    {"PARCAGPU_PC_HW_BUFFER_MB", "0", read_pc_buffer},
    {"GPUTAP_OVERHEAD_BUDGET", "1", read_budget},
    {"GPUTAP_STACKS", "on", read_stacks},
    {"GPUTAP_CAPTURES", "demand", read_captures},
    {"GPUTAP_MEMORY", "on", read_memory},
    {"GPUTAP_STUCK_AFTER", "3s", read_stuck_after},
    {"GPUTAP_TRACING", "auto", read_tracing},
    {"GPUTAP_START", "demand", read_start},
    {"GPUTAP_VISIT_LEAK_MB", "32", read_visit_leak},
    {"GPUTAP_VISIT_EVERY", NULL, read_visit_interval},
    {"GPUTAP_CUPTI_PATH", NULL, read_cupti_path},
    {"CUDA_DEVICE_MAX_CONNECTIONS", NULL, read_connections},
};

static void read_variable(const char *variable, const char *value)
{
    int length = (int)(value - 1 - variable);

    for (const struct option_spec *spec = specs; spec < specs + COUNT_OF(specs); spec++) {
        if (strncmp(variable, spec->name, (size_t)length) != 0 || spec->name[length])
            continue;
        const char *why = value_is(value, "") ? NULL : spec->read(value);
        if (why)
            problem_report(0, "environment", "%s=\"%.60s\": %s; %s%s", spec->name, value, why,
                           spec->fallback ? "using " : "ignored",
                           spec->fallback ? spec->fallback : "");
        return;
    }
    /* Not for GPUTAP_: Kubernetes fills that prefix for any service that is named gputap. */
    if (strncmp(variable, "PARCAGPU_", strlen("PARCAGPU_")) == 0)
        problem_report(0, "environment", "unknown variable %.*s; ignored", MIN(length, 80),
                       variable);
}

void options_read(char *const *environment)
{
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        if (specs[i].fallback)
            specs[i].read(specs[i].fallback);
    for (; environment && *environment; environment++) {
        const char *equals = strchr(*environment, '=');
        if (equals)
            read_variable(*environment, equals + 1);
    }
    if (options.pc_rate > 0) { /* CUPTI must see the modules being loaded, so no delay applies */
        options.starts_at_load = true;
        options.start_ns = 0;
    }
}
