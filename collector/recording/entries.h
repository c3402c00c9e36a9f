/* Gathers a timeline's calls, operations or ranges into the list of one record. */
#pragma once

#include "collector/recording/writer.h"

/* All zero is an empty list. Free `list` with writer_free. */
struct entries {
    struct writer list; /* only its record is used */
    uint64_t previous[DELTA_FIELDS];
};

/* `fields` are in the order of enum entry_field, and `width` is the same for a whole list. */
void entries_add(struct entries *entries, const uint64_t *fields, size_t width);

/* Writes the record, unless the list is empty, and begins a new list. */
void entries_write(struct entries *entries, struct writer *writer, enum record_type type,
                   uint32_t process, size_t width);
