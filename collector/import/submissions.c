#include "collector/import/submissions.h"

#include "common/hash.h"

uint8_t call_kind_named(const char *name)
{
    static const struct {
        const char *word;
        uint8_t kind;
    } kinds[] = {
        {"GraphLaunch", GPUTAP_CALL_GRAPH_LAUNCH},
        {"Graph", 0}, /* as in cudaGraphAddMemcpyNode */
        {"LaunchKernel", GPUTAP_CALL_LAUNCH},
        {"LaunchCooperative", GPUTAP_CALL_LAUNCH},
        {"Memcpy", GPUTAP_CALL_COPY},
        {"Memset", GPUTAP_CALL_MEMSET},
        {"Synchronize", GPUTAP_CALL_SYNCHRONIZE},
        {"EventRecord", GPUTAP_CALL_RECORD_EVENT},
        {"StreamWaitEvent", GPUTAP_CALL_WAIT_EVENT},
        {"Malloc", GPUTAP_CALL_ALLOCATE},
        {"Alloc", GPUTAP_CALL_ALLOCATE},
        {"Free", GPUTAP_CALL_ALLOCATE},
        {"HostRegister", GPUTAP_CALL_ALLOCATE},
        {"MemCreate", GPUTAP_CALL_ALLOCATE},
        {"MemRelease", GPUTAP_CALL_ALLOCATE},
        {"MemMap", GPUTAP_CALL_ALLOCATE},
        {"MemUnmap", GPUTAP_CALL_ALLOCATE},
    };

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strstr(name, kinds[i].word))
            return kinds[i].kind;
    return 0;
}

/* From the last to the first, so that each list of kernels is in the order of their starts. */
static void group_events(struct submissions *submissions, const struct trace *trace)
{
    for (uint32_t i = (uint32_t)trace->gpu.count; i-- > 0;) {
        const struct gpu_event *event = &trace->gpu.at[i];
        uint32_t key[] = {event->correlation_id, event->correlation_id ? 0 : i + 1};
        uint32_t id = submissions->of_event[i] = table_intern(&submissions->table, key, sizeof key);
        struct submission *submission = table_value(&submissions->table, id);

        if (!submission->kind) {
            submission->first_kernel = NO_ID;
            submission->kind =
                event->kind == GPUTAP_OPERATION_COPY ? GPUTAP_CALL_COPY : GPUTAP_CALL_MEMSET;
        }
        submission->end = MAX(submission->end, event->end);
        if (event->kind != GPUTAP_OPERATION_KERNEL)
            continue;
        submission->kind = submission->first_kernel != NO_ID || event->graph_id
                               ? GPUTAP_CALL_GRAPH_LAUNCH
                               : GPUTAP_CALL_LAUNCH;
        submissions->next_kernels[i] = submission->first_kernel;
        submission->first_kernel = i;
    }
}

/* A call of the runtime's shares its id with the driver's calls inside it, and comes first. */
static void match_calls(struct submissions *submissions, const struct trace *trace)
{
    vec_each (call, &trace->host) {
        uint32_t key[] = {call->link, 0};
        uint32_t id =
            call->kind == HOST_CALL ? table_find(&submissions->table, key, sizeof key) : NO_ID;
        struct submission *submission = id == NO_ID ? NULL : table_value(&submissions->table, id);

        submissions->of_call[call - trace->host.at] = id;
        if (!submission || submission->call)
            continue;
        submission->call = call;
        if (submission->kind == GPUTAP_CALL_LAUNCH &&
            call_kind_named(trace_text(trace, call->name)) == GPUTAP_CALL_GRAPH_LAUNCH)
            submission->kind = GPUTAP_CALL_GRAPH_LAUNCH;
    }
}

/*
 * Few traces number their graphs. In the others, launches with the same kernels are of one graph.
 */
static uint32_t graph_of(const struct submissions *submissions, const struct trace *trace,
                         uint32_t kernel, struct table *graphs)
{
    uint64_t sum = 0;

    if (trace->gpu.at[kernel].graph_id)
        return trace->gpu.at[kernel].graph_id;
    for (; kernel != NO_ID; kernel = submissions->next_kernels[kernel]) {
        const struct variant_fields *variant = trace_variant(trace, trace->gpu.at[kernel].variant);

        sum += hash_bytes(variant->grid, sizeof variant->grid, variant->name);
    }
    return table_intern(graphs, &sum, sizeof sum) + 1;
}

void submissions_find(struct submissions *submissions, const struct trace *trace)
{
    struct table graphs = {0};

    *submissions = (struct submissions){{.value_size = sizeof(struct submission)},
                                        allocate(trace->host.count, sizeof(uint32_t)),
                                        allocate(trace->gpu.count, sizeof(uint32_t)),
                                        allocate(trace->gpu.count, sizeof(uint32_t))};
    group_events(submissions, trace);
    match_calls(submissions, trace);
    for (uint32_t i = 0; i < trace->gpu.count; i++) {
        struct submission *submission = table_value(&submissions->table, submissions->of_event[i]);

        if (submission->kind == GPUTAP_CALL_GRAPH_LAUNCH && submission->first_kernel == i)
            submission->graph_id = graph_of(submissions, trace, i, &graphs);
    }
    table_free(&graphs);
}

void submissions_free(struct submissions *submissions)
{
    table_free(&submissions->table);
    free(submissions->of_call);
    free(submissions->of_event);
    free(submissions->next_kernels);
}
