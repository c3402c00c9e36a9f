#include "agent/base/problems.h"

#include <stdarg.h>
#include <stdio.h>

#include "agent/base/log.h"
#include "agent/base/state.h"

enum {
    FAULT_SLOT = 0
};

static struct problem problems[MAX_PROBLEMS];
static atomic_uint next_slot = FAULT_SLOT + 1;

__attribute__((format(printf, 4, 0))) static void
keep(struct problem *problem, int code, const char *component, const char *format, va_list values)
{
    problem->code = code;
    snprintf(problem->component, sizeof problem->component, "%s", component);
    vsnprintf(problem->message, sizeof problem->message, format, values);
    problem->ready = true;
}

void problem_report(int code, const char *component, const char *format, ...)
{
    unsigned slot = next_slot++;
    va_list values;

    if (slot >= MAX_PROBLEMS)
        return;
    va_start(values, format);
    keep(&problems[slot], code, component, format, values);
    va_end(values);
    log_warning("%s", problems[slot].message);
}

void fault(int code, const char *format, ...)
{
    va_list values;

    if (atomic_exchange(&agent.state, GPUTAP_OFF) == GPUTAP_OFF)
        return;
    va_start(values, format);
    keep(&problems[FAULT_SLOT], code, "agent", format, values);
    va_end(values);
    log_warning("profiling is off: %s", problems[FAULT_SLOT].message);
}

const char *fault_reason(void)
{
    return problems[FAULT_SLOT].ready ? problems[FAULT_SLOT].message : "";
}

const struct problem *problem_at(unsigned index)
{
    return problems[index].ready ? &problems[index] : NULL;
}
