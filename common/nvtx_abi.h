/* The part of NVTX's injection interface that gputap uses. tests/abi.c checks it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    NVTX_EXPORT_CALLBACKS = 1,
    NVTX_NOT_TRACKED = -2,

    NVTX_CORE = 1, /* a module, and its functions */
    NVTX_START_ATTRIBUTES = 4,
    NVTX_START_ASCII = 5,
    NVTX_START_WIDE = 6,
    NVTX_END = 7,
    NVTX_PUSH_ATTRIBUTES = 8,
    NVTX_PUSH_ASCII = 9,
    NVTX_PUSH_WIDE = 10,
    NVTX_POP = 11,

    NVTX_DOMAINS = 5, /* likewise */
    NVTX_DOMAIN_START = 2,
    NVTX_DOMAIN_END = 3,
    NVTX_DOMAIN_PUSH = 4,
    NVTX_DOMAIN_POP = 5,
    NVTX_REGISTER_ASCII = 10,
    NVTX_REGISTER_WIDE = 11,
    NVTX_CREATE_DOMAIN_ASCII = 12,
    NVTX_CREATE_DOMAIN_WIDE = 13,

    NVTX_PAYLOADS = 2, /* an extension, and its functions */
    NVTX_PAYLOAD_PUSH = 3,
    NVTX_PAYLOAD_POP = 4,
    NVTX_PAYLOAD_START = 5,
    NVTX_PAYLOAD_END = 6,

    NVTX_ASCII = 1, /* message types */
    NVTX_WIDE = 2,
    NVTX_REGISTERED = 3,
};

struct nvtx_attributes {
    uint16_t version;
    uint16_t size;
    uint8_t unused_4[28];
    int32_t message_type;
    const void *message;
};

struct nvtx_callbacks {
    size_t size;
    /* The table holds, for each function id, the address of the pointer that NVTX calls through. */
    int (*get_table)(unsigned module, void ****table, unsigned *size);
};

struct nvtx_segment {
    size_t id, slot_count;
    void **slots; /* the pointers that NVTX calls through, by function id */
};

struct nvtx_extension {
    uint16_t version, size, module, compatibility;
    size_t segment_count;
    const struct nvtx_segment *segments;
};

typedef const void *nvtx_get_export(uint32_t id);
