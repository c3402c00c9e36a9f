/* Decodes what struct writer encodes. A field that is not there reads as 0. */
#pragma once

#include <string.h>

#include "collector/recording/format.h"
#include "common/base.h"

struct fields {
    const uint8_t *at, *end;
    bool malformed;
};

static inline bool fields_left(const struct fields *fields)
{
    return fields->at < fields->end;
}

static inline uint64_t field_number(struct fields *fields)
{
    uint64_t number = 0;

    for (unsigned shift = 0; fields_left(fields) && shift < 64; shift += 7) {
        uint8_t byte = *fields->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
        fields->malformed |= !fields_left(fields) || shift == 63;
    }
    return 0;
}

static inline void field_words(struct fields *fields, void *words, size_t size)
{
    for (size_t offset = 0; offset < size; offset += sizeof(uint32_t)) {
        uint32_t word = (uint32_t)field_number(fields);
        memcpy((char *)words + offset, &word, sizeof word);
    }
}

static inline struct fields field_bytes(struct fields *fields)
{
    uint64_t size = field_number(fields), left = (uint64_t)(fields->end - fields->at);
    struct fields inner = {fields->at, fields->at + MIN(size, left), false};

    fields->malformed |= size > left;
    fields->at = inner.end;
    return inner;
}
