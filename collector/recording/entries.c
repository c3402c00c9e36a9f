#include "collector/recording/entries.h"

void entries_add(struct entries *entries, const uint64_t *fields, size_t width)
{
    for (size_t i = 0; i < DELTA_FIELDS; i++) {
        writer_signed(&entries->list, (int64_t)(fields[i] - entries->previous[i]));
        entries->previous[i] = fields[i];
    }
    for (size_t i = DELTA_FIELDS; i < width; i++)
        writer_number(&entries->list, fields[i]);
}

void entries_write(struct entries *entries, struct writer *writer, enum record_type type,
                   uint32_t process, size_t width)
{
    struct bytes *list = &entries->list.record;

    if (!list->count)
        return;
    writer_number(writer, process);
    writer_number(writer, width);
    writer_bytes(writer, list->at, list->count);
    writer_finish_record(writer, type);
    list->count = 0;
    memset(entries->previous, 0, sizeof entries->previous);
}
