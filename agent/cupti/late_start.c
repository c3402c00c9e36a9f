#include "agent/cupti/late_start.h"

#include <stdlib.h>
#include <string.h>

#include "agent/base/driver.h"
#include "agent/base/log.h"
#include "agent/cupti/api.h"
#include "common/base.h"

#define QUIET_NS (250 * NS_PER_MS)

enum {
    FIRST_GRAPH_ID = 1,
    WARM_BYTES = 32 << 10, /* several times what cuptiSubscribe allocates */
};

/* Ids count all the graphs of a process, so an empty one of ours tells how many it has made. */
static uint32_t next_graph_id(const struct cupti_library *cupti)
{
    int (*create)(void **graph, unsigned flags) = driver_function("cuGraphCreate");
    int (*destroy)(void *graph) = driver_function("cuGraphDestroy");
    uint32_t id = 0;
    void *graph;

    if (!create || !destroy || create(&graph, 0))
        return 0;
    if (cupti->GetGraphId(graph, &id) != CUPTI_OK)
        id = 0;
    destroy(graph);
    return id;
}

/* A page fault would make that moment ten times as long. */
static void warm_heap(void)
{
    char *memory = malloc(WARM_BYTES);

    if (memory)
        explicit_bzero(memory, WARM_BYTES);
    free(memory);
}

bool late_start_is_safe(struct late_start *start, const struct cupti_library *cupti)
{
    uint32_t expected = start->last_id + FIRST_GRAPH_ID;

    warm_heap();

    uint32_t id = next_graph_id(cupti);
    /* Starting CUPTI holds threads up, and they rush on afterwards, so look a second time. */
    if (id == FIRST_GRAPH_ID) {
        sleep_ns(NS_PER_MS);
        expected++;
        id = next_graph_id(cupti);
    }
    if (id && id != expected) {
        log_debug("%u graphs have been made; waiting for a lull", id - expected);
        start->changed_ns = now_ns();
    }
    start->last_id = id;
    return now_ns() >= start->changed_ns + QUIET_NS;
}
