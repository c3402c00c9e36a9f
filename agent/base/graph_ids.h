/*
 * Numbers for executable graphs, which the driver does not give without CUPTI. A graph gets its id
 * at its first launch. Lock-free; any thread.
 */
#pragma once

#include <stdint.h>

uint32_t graph_id_of(const void *graph);

/*
 * On the thread that has just updated `graph` from `source`. A graph has one id for each of its
 * shapes, since its kernels' times and counts say nothing about those that replace them.
 */
void graph_id_follow_update(const void *graph, void *source);

/* The graph is being destroyed, and its handle may come back as another's. */
void graph_id_forget(const void *graph);

/* For when graphs may have been destroyed unseen. */
void graph_ids_forget_all(void);

/* No id so far is higher. */
uint32_t graph_ids_highest(void);
