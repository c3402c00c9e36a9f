#include "agent/output/ledger.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/base/log.h"
#include "agent/base/memory.h"
#include "agent/base/state.h"
#include "agent/output/ring_file.h"
#include "common/job_variables.h"
#include "common/ledger.h"

#ifndef MADV_POPULATE_WRITE /* glibc has it from 2.35 on, and Linux from 5.14 */
#define MADV_POPULATE_WRITE 23
#endif

static struct ledger_header *header;

bool ledger_take_pages(void *memory, size_t size)
{
    return !madvise(memory, size, MADV_POPULATE_WRITE);
}

/* A short program may be gone before its collector has read these variables from /proc. */
static void keep_job_variables(void)
{
    static const char *const names[] = {JOB_VARIABLES};
    size_t used = 0;

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        size_t room = sizeof header->variables - used;

        if (value && strlen(names[i]) + strlen(value) + 2 <= room)
            used += (size_t)snprintf(header->variables + used, room, "%s=%s", names[i], value) + 1;
    }
}

void ledger_open(void)
{
    struct ledger_greeting greeting = {LEDGER_VERSION, agent.instance};
    struct file_offer offer = {secure_getenv(LEDGER_VARIABLE),
                               LEDGER_SOCKET_TYPE,
                               {&greeting, sizeof greeting},
                               LEDGER_BYTES,
                               .is_sparse = true};
    void *memory = NULL;

    int error = offer.path && *offer.path ? file_offer_make(&offer, &memory) : -ENOENT;
    if (error) { /* a later collector can still find it */
        offer.path = NULL;
        error = file_offer_make(&offer, &memory);
    }
    if (error) {
        log_debug("there is no ledger: %s", strerror(-error));
    } else if (ledger_take_pages(memory, sizeof *header)) {
        memory_note_pointers(memory, LEDGER_BYTES);
        header = memory;
        header->is_complete = true;
        header->instance = agent.instance;
        if (offer.path)
            keep_job_variables();
    }
}

uintptr_t ledger_address(void)
{
    return (uintptr_t)header;
}

void *ledger_take_region(void)
{
    if (!header)
        return NULL;

    size_t number = header->regions++;
    char *regions = (char *)header + LEDGER_HEADER_BYTES;
    if (number < LEDGER_REGIONS &&
        ledger_take_pages(regions + number * LEDGER_REGION_BYTES, LEDGER_STEP_BYTES))
        return regions + number * LEDGER_REGION_BYTES;
    header->is_complete = false;
    return NULL;
}
