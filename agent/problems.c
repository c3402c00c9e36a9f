#include "agent/problems.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "agent/log.h"
#include "agent/probes.h"
#include "agent/state.h"

/* Parca's collector reads 256 bytes of the message and 64 of the component. */
struct problem {
    atomic_bool ready;
    int code;
    char message[400];
    char component[64];
};

enum {
    FAULT_SLOT = 0,
    MAX_PROBLEMS = 16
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
    agent.timeline = 0;
    va_start(values, format);
    keep(&problems[FAULT_SLOT], code, "agent", format, values);
    va_end(values);
    log_warning("profiling is off: %s", problems[FAULT_SLOT].message);
}

const char *fault_reason(void)
{
    return problems[FAULT_SLOT].ready ? problems[FAULT_SLOT].message : "";
}

void problems_announce(void)
{
    static unsigned listeners, announced; /* one bit a problem */
    unsigned present = PROBE_LISTENERS(parcagpu_error);

    if (present > listeners)
        announced = 0;
    listeners = present;
    for (unsigned slot = 0; present && slot < MAX_PROBLEMS; slot++) {
        if (problems[slot].ready && !(announced & 1U << slot)) {
            probe_error(problems[slot].code, problems[slot].message, problems[slot].component);
            announced |= 1U << slot;
        }
    }
}
