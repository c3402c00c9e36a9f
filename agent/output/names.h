/* Kernel names, copied once and known by a hash of their text. Lock-free; any thread. */
#pragma once

#include <gputap/messages.h>
#include <stdbool.h>
#include <stdint.h>

/* Laid out as the message that defines it. Lives as long as the process. */
struct name {
    struct gputap_name message;
    char text[];
};

int names_init(void);

/* Returns NULL for a NULL text, and when the table is full. A new name is sent at once. */
const struct name *name_intern(const char *text);

/* The same for a pointer that may be invalid. `scratch` has room for GPUTAP_NAME_MAX bytes. */
const struct name *name_intern_untrusted(const char *text, char *scratch);

/*
 * The same for the name in a CUPTI record, at the cost of one system call for each name in a flush.
 * Only for the thread that has a batch of records, which calls names_begin_batch first.
 */
const struct name *name_of_record(const char *text);
void names_begin_batch(uint64_t now);

static inline __u64 name_id(const struct name *name)
{
    return name ? name->message.id : 0;
}

unsigned names_count(void);

/* Sends every name again, or else the next few, which makes up for drops. Worker only. */
void names_repeat(bool all);
