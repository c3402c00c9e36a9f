/* A stream of a green context runs on a partition of the GPU: only some of its multiprocessors. */
#pragma once

#include <stdint.h>

/* On a thread that has just launched into `stream`. 0 if it has the whole GPU. */
uint32_t partition_of(void *stream);

/* Does nothing for the whole GPU. The parameters are those of struct gputap_partition. */
void partition_send(uint32_t multiprocessors, uint32_t stream, uint32_t traced_stream);
