/*
 * Reads the NVTX payloads of NCCL's ranges. Their layouts differ between versions, so each field is
 * found by its name in the schema that NCCL has registered. Any thread may call; no lock is taken.
 */
#pragma once

#include "common/nvtx_abi.h"

enum nccl_field {
    NCCL_COMMUNICATOR, /* its hash, which is the same on every rank */
    NCCL_BYTES,
    NCCL_RANKS,
    NCCL_DEVICE,
    NCCL_DEVICES, /* of ncclCommInitAll, which makes a rank on each */
    NCCL_FIELDS
};

/* A field that a payload lacks is 0, and has no bit in `present`. */
struct nccl_payload {
    unsigned present;
    uint64_t fields[NCCL_FIELDS];
};

/* Keeps no pointer into the schema, which may be on its caller's stack. */
void nccl_payloads_register(const struct nvtx_schema *schema);

/* Adds the fields that `data` has, if it is not NULL, to `payload`. */
void nccl_payloads_read(const struct nvtx_payload *data, struct nccl_payload *payload);
