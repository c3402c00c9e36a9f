/* Joins a trace's GPU events to the calls that submitted them, by their correlation ids. */
#pragma once

#include "collector/import/trace.h"

/* All that one call gave the GPU to do. */
struct submission {
    const struct host_event *call; /* NULL if the trace lacks it */
    int64_t end;                   /* of the last of its GPU events */
    uint32_t first_kernel;         /* in the trace's `gpu`; NO_ID if it has no kernel */
    uint32_t graph_id;             /* 0 unless it is a graph's launch */
    uint8_t kind;                  /* enum gputap_call_kind */
};

struct submissions {
    struct table table;     /* a correlation id to struct submission */
    uint32_t *of_call;      /* for each host event, its id in the table, or NO_ID */
    uint32_t *of_event;     /* for each GPU event, its id in the table */
    uint32_t *next_kernels; /* for each kernel, the next of its submission, or NO_ID */
};

void submissions_find(struct submissions *submissions, const struct trace *trace);
void submissions_free(struct submissions *submissions);

/* NULL if the GPU did nothing for a call with that one's correlation id. */
static inline const struct submission *submission_of_call(const struct submissions *submissions,
                                                          const struct trace *trace,
                                                          const struct host_event *call)
{
    uint32_t id = submissions->of_call[call - trace->host.at];

    return id == NO_ID ? NULL : table_value(&submissions->table, id);
}

static inline const struct submission *submission_of_event(const struct submissions *submissions,
                                                           size_t index)
{
    return table_value(&submissions->table, submissions->of_event[index]);
}

/* An enum gputap_call_kind for a function of CUDA's or HIP's; 0 for one that a timeline ignores. */
uint8_t call_kind_named(const char *name);
