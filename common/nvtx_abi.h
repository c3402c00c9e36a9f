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
    NVTX_PAYLOAD_REGISTER = 0,
    NVTX_PAYLOAD_PUSH = 3,
    NVTX_PAYLOAD_POP = 4,
    NVTX_PAYLOAD_START = 5,
    NVTX_PAYLOAD_END = 6,
    NVTX_PAYLOAD_MAJOR = 1, /* the high byte of its `compatibility`, for the layouts below */

    NVTX_ASCII = 1, /* message types */
    NVTX_WIDE = 2,
    NVTX_REGISTERED = 3,

    NVTX_TYPE_INT = 5, /* types of a schema's entries */
    NVTX_TYPE_UINT64 = 18,
    NVTX_TYPE_SIZE = 22,

    NVTX_HAS_TYPE = 1 << 2, /* the members of a schema that are set */
    NVTX_HAS_ENTRIES = 1 << 4,
    NVTX_HAS_ENTRY_COUNT = 1 << 5,
    NVTX_HAS_ID = 1 << 8,

    NVTX_STATIC_SCHEMA = 1,             /* its payloads all have one layout */
    NVTX_FIRST_STATIC_SCHEMA = 1 << 24, /* of the ids that a library chooses itself */
};

#define NVTX_EXTENDED_PAYLOAD 0xdfbd0009U

struct nvtx_entry {
    uint64_t flags, type;
    const char *name;
    uint8_t unused_24[16];
    uint64_t offset;
    uint8_t unused_48[16];
};

struct nvtx_schema {
    uint64_t present;
    const char *name;
    uint64_t type, flags;
    const struct nvtx_entry *entries;
    size_t entry_count, size, alignment;
    uint64_t id;
};

struct nvtx_payload {
    uint64_t schema;
    size_t size;
    const void *bytes;
};

struct nvtx_attributes {
    uint16_t version;
    uint16_t size;
    uint8_t unused_4[12];
    uint32_t payload_type;
    int32_t payload_count; /* this and `payloads` only for NVTX_EXTENDED_PAYLOAD */
    const struct nvtx_payload *payloads;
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
