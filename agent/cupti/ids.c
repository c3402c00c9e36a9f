#include "agent/cupti/ids.h"

#include <string.h>

#include "agent/cupti/state.h"
#include "common/hash.h"

uint32_t cupti_graph_id(const struct cupti_session *session, const void *graph)
{
    uint32_t id = 0;

    if (!session->cupti->GetGraphExecId)
        return (uint32_t)(hash_mix((uintptr_t)graph, 0) >> 33) | 1;
    return session->cupti->GetGraphExecId(graph, &id) == CUPTI_OK ? id : 0;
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
