/*
 * A leak in CUPTI 13.0 and 13.2 that no documented call stops. Once it has seen a thread
 * instantiate a graph whose copy or memset node the driver turns into a kernel, it leaks at each of
 * that thread's eager launches, traced or not. The agent can only say so.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cupti_graph_node;
struct thread;

/* On the thread that has made the node. */
void leak_note_node(const struct cupti_graph_node *node);

/* Worker only. The first takes a thread's new eager launches, and warns once there are many. */
void leak_count(const struct thread *thread, uint64_t launches);
bool leak_is_likely(void);
