#include "agent/output/ledger.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/base/log.h"
#include "agent/base/memory.h"
#include "agent/base/state.h"
#include "agent/output/ring_file.h"
#include "common/ledger.h"

#ifndef MADV_POPULATE_WRITE /* glibc has it from 2.35 on, and Linux from 5.14 */
#define MADV_POPULATE_WRITE 23
#endif

static struct ledger_header *header;

bool ledger_take_pages(void *memory, size_t size)
{
    return !madvise(memory, size, MADV_POPULATE_WRITE);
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
