/* A stream of a green context runs on a partition of the GPU: only some of its multiprocessors. */
#pragma once

#include "agent/output/queue.h"

/* On a thread that has just launched into `stream`: tells of its partition, if it has one. */
void partitions_announce(struct message_queue *queue, void *stream);
