#include "agent/requests.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/output/probes.h"
#include "agent/output/ring.h"
#include "common/base.h"
#include "common/values.h"

#define LONGEST_GRANT_NS (30 * NS_PER_S) /* so that a collector that has stalled does no harm */

static struct gputap_mailbox mailbox;

/* Of an optional timeline. */
static struct {
    uint64_t ends_ns; /* 0 until the present request is granted */
    uint64_t counted_until_ns, untaken_ns;
} grant;

void requests_init(void)
{
    const char *parameters = secure_getenv(PARAMETERS_VARIABLE);

    mailbox.instance = agent.instance;
    if (parameters)
        snprintf(mailbox.parameters, sizeof mailbox.parameters, "%s\n", parameters);
}

const struct gputap_mailbox *requests_mailbox(void)
{
    return &mailbox;
}

/* A collector may be writing meanwhile, so the text counts only once its newline is there. */
static void read_parameters(struct requests *requests)
{
    char text[sizeof mailbox.parameters], *rest;

    memcpy(text, mailbox.parameters, sizeof text);

    char *end = memchr(text, '\n', sizeof text);
    if (!end)
        return;
    *end = '\0';
    for (char *name = strtok_r(text, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        char *value = strchr(name, '=');

        if (!value)
            continue;
        *value++ = '\0';
        if (strcmp(name, PARAMETER_PC_RATE) == 0)
            parse_rate(value, &requests->pc_rate);
        else if (strcmp(name, PARAMETER_STEP) == 0)
            requests->step_range = strtoull(value, NULL, 16);
    }
}

void requests_grant_timeline(void)
{
    grant.counted_until_ns = now_ns();
    grant.ends_ns = grant.counted_until_ns + LONGEST_GRANT_NS;
}

uint64_t requests_take_granted_ns(void)
{
    uint64_t ns = grant.untaken_ns;

    grant.untaken_ns = 0;
    return ns;
}

static unsigned read_optional_timeline(void)
{
    bool is_asked = PROBE_LISTENERS(gputap_optional_timeline);

    if (!grant.ends_ns)
        return is_asked ? REQUEST_OPTIONAL_TIMELINE : 0;

    uint64_t until_ns = MIN(now_ns(), grant.ends_ns);
    grant.untaken_ns += until_ns - grant.counted_until_ns;
    grant.counted_until_ns = until_ns;
    if (!is_asked)
        grant.ends_ns = 0;
    return until_ns < grant.ends_ns ? REQUEST_OPTIONAL_TIMELINE | REQUEST_TIMELINE : 0;
}

struct requests requests_read(void)
{
    struct requests requests = {.listeners = {
                                    .messages = PROBE_LISTENERS(gputap_message) + ring_is_open(),
                                    .launches = PROBE_LISTENERS(parcagpu_cuda_correlation),
                                    .kernels = PROBE_LISTENERS(parcagpu_activity_batch) +
                                               PROBE_LISTENERS(parcagpu_kernel_executed),
                                    .errors = PROBE_LISTENERS(parcagpu_error),
                                    .pc_samples = PROBE_LISTENERS(parcagpu_pc_sample_batch),
                                    .pc_metadata = PROBE_LISTENERS(parcagpu_cubin_loaded) +
                                                   PROBE_LISTENERS(parcagpu_stall_reason_map) +
                                                   PROBE_LISTENERS(parcagpu_gpu_config),
                                }};

    /* A collector attaches to the probes above last, so these are complete if it was seen there. */
    atomic_signal_fence(memory_order_seq_cst);
    requests.has_collector =
        requests.listeners.messages || requests.listeners.launches || requests.listeners.kernels;
    requests.is_greeting = PROBE_LISTENERS(gputap_repeat_names);
    requests.set = ring_requests() | (PROBE_LISTENERS(gputap_keep_all) ? REQUEST_ALL : 0) |
                   (PROBE_LISTENERS(gputap_timeline) ? REQUEST_TIMELINE : 0) |
                   (PROBE_LISTENERS(gputap_pc_sampling) ? REQUEST_PC_SAMPLING : 0);

    unsigned optional = read_optional_timeline();
    requests.set = requests.set ?: optional;
    if (requests.has_collector)
        read_parameters(&requests);
    else
        memset(mailbox.parameters, 0, sizeof mailbox.parameters);
    return requests;
}
