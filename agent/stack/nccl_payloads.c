#include "agent/stack/nccl_payloads.h"

#include <stdatomic.h>
#include <string.h>

#include "common/base.h"

enum {
    MOST_SCHEMAS = 128, /* NCCL numbers its own from NVTX_FIRST_STATIC_SCHEMA, and has about 30 */
    MOST_ENTRIES = 64,
};

/* A layout has a byte for each field: its offset plus 1, or 0. This bit tells that it is in use. */
#define REGISTERED (UINT64_C(1) << 63)

static _Atomic uint64_t layouts[MOST_SCHEMAS];

static size_t width_of_field(enum nccl_field field)
{
    return field == NCCL_COMMUNICATOR || field == NCCL_BYTES ? sizeof(uint64_t) : sizeof(uint32_t);
}

static size_t width_of_type(uint64_t type)
{
    if (type == NVTX_TYPE_UINT64 || type == NVTX_TYPE_SIZE)
        return sizeof(uint64_t);
    return type == NVTX_TYPE_INT ? sizeof(uint32_t) : 0;
}

/* NCCL_FIELDS for an entry that is of no use, or that is a pointer, an array or another type. */
static enum nccl_field field_of(const struct nvtx_entry *entry)
{
    static const struct {
        const char *name;
        enum nccl_field field;
    } names[] = {
        {"NCCL communicator ID", NCCL_COMMUNICATOR},
        {"Message size [bytes]", NCCL_BYTES},
        {"Bytes", NCCL_BYTES},
        {"No. of ranks", NCCL_RANKS},
        {"CUDA device", NCCL_DEVICE},
        {"No. of devices", NCCL_DEVICES},
    };

    for (size_t i = 0; i < COUNT_OF(names) && entry->name && !entry->flags; i++)
        if (strcmp(entry->name, names[i].name) == 0 &&
            width_of_type(entry->type) == width_of_field(names[i].field))
            return names[i].field;
    return NCCL_FIELDS;
}

/* After the first entry, an offset of 0 is left for the tool to work out. NCCL gives them all. */
static uint64_t layout_of(const struct nvtx_schema *schema)
{
    uint64_t layout = REGISTERED;

    for (size_t i = 0; i < MIN(schema->entry_count, MOST_ENTRIES); i++) {
        const struct nvtx_entry *entry = &schema->entries[i];
        enum nccl_field field = field_of(entry);

        if (field != NCCL_FIELDS && entry->offset < UINT8_MAX && (entry->offset || !i) &&
            !(uint8_t)(layout >> 8 * field))
            layout |= (entry->offset + 1) << 8 * field;
    }
    return layout;
}

/* Two versions of NCCL in one process may give one id two layouts. Then neither is read. */
void nccl_payloads_register(const struct nvtx_schema *schema)
{
    const uint64_t needed = NVTX_HAS_TYPE | NVTX_HAS_ENTRIES | NVTX_HAS_ENTRY_COUNT | NVTX_HAS_ID;

    if (!schema || (schema->present & needed) != needed || schema->type != NVTX_STATIC_SCHEMA ||
        !schema->entries || schema->id - NVTX_FIRST_STATIC_SCHEMA >= MOST_SCHEMAS)
        return;

    _Atomic uint64_t *place = &layouts[schema->id - NVTX_FIRST_STATIC_SCHEMA];
    uint64_t layout = layout_of(schema), earlier = 0;
    if (!atomic_compare_exchange_strong(place, &earlier, layout) && earlier != layout)
        *place = REGISTERED;
}

static uint64_t read_number(const char *at, size_t width)
{
    uint64_t wide;
    uint32_t narrow;

    if (width == sizeof wide) {
        memcpy(&wide, at, sizeof wide);
        return wide;
    }
    memcpy(&narrow, at, sizeof narrow);
    return narrow;
}

void nccl_payloads_read(const struct nvtx_payload *data, struct nccl_payload *payload)
{
    if (!data || !data->bytes || data->schema - NVTX_FIRST_STATIC_SCHEMA >= MOST_SCHEMAS)
        return;

    uint64_t layout = layouts[data->schema - NVTX_FIRST_STATIC_SCHEMA] & ~REGISTERED;
    for (enum nccl_field field = 0; layout; field++, layout >>= 8) {
        size_t place = (uint8_t)layout, width = width_of_field(field);

        if (place && place - 1 + width <= data->size) {
            payload->fields[field] = read_number((const char *)data->bytes + place - 1, width);
            payload->present |= 1U << field;
        }
    }
}
