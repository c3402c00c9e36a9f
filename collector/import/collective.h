/* What a trace says of NCCL's collectives, in the terms of a collective's frame. */
#pragma once

#include "collector/import/object.h"
#include "collector/util/table.h"

/* Any of its members may be 0, for unknown. Names are ids in the trace's texts. */
struct collective_call {
    uint64_t bytes; /* as nccl-tests count them */
    uint32_t kind, communicator;
    uint64_t members;
};

/*
 * From a kernel or a record_param_comms that describes one, or from a range like nccl:all_reduce.
 */
struct collective_call collective_of_event(const struct object *event, struct table *texts);

/* Fills in what `call` lacks. */
void collective_complete(struct collective_call *call, const struct collective_call *other);

bool is_collective_kernel(const char *name);

static inline bool collective_is_known(const struct collective_call *call)
{
    return call->kind || call->bytes || call->communicator;
}

/* NCCL's name for a collective that PyTorch or a kernel's name spells in its own way; or "". */
const char *collective_kind_in(const char *name);
