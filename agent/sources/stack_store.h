/*
 * Keeps stacks until the worker sends them, so that a program's thread only takes a stack and
 * copies it. Equal stacks are kept once. No other lock is taken under a store's.
 */
#pragma once

#include <pthread.h>

#include "agent/sources/source.h"

/* All zero is an empty one. Its memory is of a fixed size, and is freed only as a whole. */
struct stack_store {
    pthread_mutex_t lock;
    struct store_memory *memory;
    size_t used;
    unsigned epoch; /* a new value has each stack sent again. Worker only. */

    /* Worker only. */
    uint64_t epoch_ns;
    bool was_greeting;
};

/* It does not change until the store is cleared, but for `sent_in`, which is the worker's. */
struct kept_stack {
    struct kept_stack *next; /* in its bucket */
    unsigned sent_in;        /* the store's epoch, plus 1 */
    uint32_t size;           /* of the message, whose frames follow */
    struct gputap_stack message;
};

/* Frames that are not kept yet. Those of the calling thread are in its scratch space. */
struct taken_stack {
    const char *frames;
    size_t size;
    uint64_t place;
};

struct taken_stack stack_of_frames(const char *frames, size_t size);
struct taken_stack stack_take(struct launching_thread *caller);

/* Hold the lock for these three. The first two return NULL if the store is full. */
struct kept_stack *stack_store_keep(struct stack_store *store, struct taken_stack taken);
void *stack_store_take_room(struct stack_store *store, size_t size);
void stack_store_clear(struct stack_store *store);

/* Worker only. Sends the stack unless collectors have it, and returns its place; 0 for NULL. */
uint64_t stack_store_send(const struct stack_store *store, struct kept_stack *stack);

/*
 * Worker only, each tick. Begins an epoch, and returns true, for a collector that has just come,
 * and now and then for one that may have begun a new file. Set `epoch_ns` to 0 to force that.
 */
bool stack_store_renew(struct stack_store *store, const struct requests *requests);

/* Limits the time spent on stacks to a sum at once, and then to a share of the overhead budget. */
struct stack_debt {
    double ns;
    uint64_t paid_ns;
};

/* What is still owed now. */
double stack_debt_pay(struct stack_debt *debt, uint64_t now, double budget_share);

/* Adds the time since `start_ns`, to the agent's count of its overhead too. */
void stack_debt_add(struct stack_debt *debt, uint64_t start_ns);
