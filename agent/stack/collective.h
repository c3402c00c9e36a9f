/* What a launch of NCCL's is for, and how calls add up to that. Any thread; no lock is taken. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    COLLECTIVE_KIND_MAX = 16, /* with the NUL */
    COLLECTIVE_FRAME_MAX = sizeof(uint64_t) + sizeof(uint32_t) + COLLECTIVE_KIND_MAX + 16,
};

struct collective {
    const char *kind;      /* such as "AllReduce"; it lives for ever */
    uint64_t communicator; /* this and the rest are 0 where they are not known */
    uint64_t bytes;
    uint32_t members;
};

/* What the size that NCCL gives for a call is the size of. */
enum size_meaning {
    SIZE_OF_BUFFER,
    SIZE_PER_MEMBER,
    SIZE_SENT,
    SIZE_RECEIVED,
    SIZE_MEANINGS
};

struct collective_call {
    const char *kind; /* compared by its address */
    enum size_meaning meaning;
    uint64_t communicator, bytes;
};

/* The calls of one group. All zero when empty. */
struct collective_sum {
    struct collective_call first;
    uint32_t calls;
    bool kinds_differ, communicators_differ, sizes_differ, has_more_than_messages;
    uint64_t bytes[SIZE_MEANINGS];
};

void collective_sum_add(struct collective_sum *sum, const struct collective_call *call);

/* For a sum that is not empty. Sizes are rounded once a process has had too many different ones. */
struct collective collective_of_sum(const struct collective_sum *sum);

/* Equal for equal collectives. */
uint64_t collective_key(const struct collective *collective);

/* Writes a GPUTAP_FRAME_COLLECTIVE's bytes, at most COLLECTIVE_FRAME_MAX; returns their end. */
char *collective_put(const struct collective *collective, char *out);
