#include "agent/cupti/ids.h"

#include <string.h>

#include "agent/base/graph_ids.h"
#include "agent/cupti/state.h"
#include "common/hash.h"

static uint32_t cuptis_graph_id(const struct cupti_session *session, const void *graph)
{
    uint32_t id = 0;

    if (!session->cupti->GetGraphExecId)
        return (uint32_t)(hash_mix((uintptr_t)graph, 0) >> 34) | 1;
    return session->cupti->GetGraphExecId(graph, &id) == CUPTI_OK ? id : 0;
}

uint32_t ids_of_graph(struct cupti_session *session, const void *graph)
{
    uint32_t theirs = cuptis_graph_id(session, graph);

    if (!RELAXED(session->is_visit))
        return theirs ? RELAXED(session->ids.graph_base) + theirs : GPUTAP_OTHER_GRAPHS;

    uint32_t ours = graph_id_of(graph);
    SET_RELAXED(session->ids.graphs[theirs % GRAPH_ALIASES], (uint64_t)theirs << 32 | ours);
    return ours;
}

static uint32_t our_graph_id(const struct cupti_session *session, uint32_t theirs)
{
    uint64_t alias = RELAXED(session->ids.graphs[theirs % GRAPH_ALIASES]);

    if (!theirs)
        return 0;
    return RELAXED(session->is_visit) && alias >> 32 == theirs
               ? (uint32_t)alias
               : RELAXED(session->ids.graph_base) + theirs;
}

void ids_translate(const struct cupti_session *session, struct cupti_kernel *record)
{
    struct cupti_copy *copy = (void *)record;
    struct cupti_peer_copy *peer_copy = (void *)record;

    if (is_kernel_record(record)) {
        record->correlation_id += session->ids.correlation_base;
        record->graph_id = our_graph_id(session, record->graph_id);
    } else if (record->kind == CUPTI_KIND_COPY || record->kind == CUPTI_KIND_MEMSET) {
        copy->correlation_id += session->ids.correlation_base;
        copy->tail.graph_id = our_graph_id(session, copy->tail.graph_id);
    } else if (record->kind == CUPTI_KIND_PEER_COPY) {
        peer_copy->correlation_id += session->ids.correlation_base;
        peer_copy->tail.graph_id = our_graph_id(session, peer_copy->tail.graph_id);
    }
}

uint32_t cupti_stream_id(const struct cupti_session *session, const struct host_call *call)
{
    bool is_per_thread = strstr(call->function, "_ptsz");
    uint32_t id = 0;

    if (!call->has_stream ||
        session->cupti->GetStreamIdEx(call->context, call->stream, is_per_thread, &id) != CUPTI_OK)
        return 0;
    return id;
}
