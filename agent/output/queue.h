/*
 * Messages that a launching thread leaves for the worker to send, since firing a probe is a trap
 * into the kernel and costs several microseconds. One thread puts; the worker sends.
 */
#pragma once

#include <gputap/messages.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

struct message_queue {
    _Atomic size_t put, sent; /* bytes so far */
    _Alignas(uint64_t) char bytes[64 << 10];
};

/* Sends the message at once if there is no room. */
void queue_put(struct message_queue *queue, const struct gputap_message *message, size_t size);

void queue_send(struct message_queue *queue);
