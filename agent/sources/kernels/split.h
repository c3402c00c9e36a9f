/*
 * How a graph's time divides among its kernels, as a visit traced them. Hold the correlation lock.
 */
#pragma once

#include <gputap/messages.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/cupti_abi.h"

struct split_node {
    uint64_t id;
    uint32_t order;              /* in which the nodes were first seen, from 1; 0 in a free slot */
    float runs, ns, runs_due;    /* runs in all, and then in one launch; the mean of one run */
    struct gputap_kernel kernel; /* its name and geometry */
};

struct split_table {
    struct split_node *at;
    uint32_t count, capacity;
};

/* All zero is an empty one. */
struct split {
    struct split_table known;  /* in order */
    struct split_table traced; /* a hash table by id, during a visit */
    bool has_overflowed;
};

/* `*nodes` counts the room that all splits take, and bounds it. */
void split_add(struct split *split, const struct cupti_kernel *kernel, double ns, size_t *nodes);

/* Makes what was traced in these launches the known split. False if there was no room for it. */
bool split_finish(struct split *split, uint64_t launches, size_t *nodes);

void split_free(struct split *split, size_t *nodes);
