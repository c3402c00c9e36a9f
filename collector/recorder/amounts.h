/* The losses and counters that a recording has for each process; see docs/accuracy.md. */
#pragma once

#include <gputap/messages.h>

/* X(name, its name in a recording, the agent's counter that it copies or -1) */
#define LOSSES(X)                                                                                  \
    X(LOST_RING_EVENTS, "ring_full_events", -1)                                                    \
    X(LOST_RING_KERNELS, "ring_full_kernels", -1)                                                  \
    X(LOST_BAD_EVENTS, "bad_events", -1)                                                           \
    X(LOST_CUPTI, "cupti_dropped_records", GPUTAP_CUPTI_DROPPED)                                   \
    X(LOST_MAP_FULL, "map_full_launches", GPUTAP_MAP_FULL)                                         \
    X(LOST_EXPIRED, "expired_launches", GPUTAP_EXPIRED)                                            \
    X(LOST_ABANDONED, "abandoned_launches", GPUTAP_ABANDONED)                                      \
    X(LOST_UNTIMED, "untimed_launches", GPUTAP_UNTIMED)                                            \
    X(LOST_UNFINISHED, "unfinished_launches", -1)                                                  \
    X(LOST_THREADS, "thread_limit_launches", GPUTAP_THREADS_FULL)                                  \
    X(LOST_UNTIMED_KERNELS, "untimed_kernels", GPUTAP_KERNELS_UNTIMED)                             \
    X(LOST_UNMATCHED, "unmatched_kernels", -1)                                                     \
    X(LOST_PARTIAL, "partial_graph_kernels", -1)                                                   \
    X(LOST_OVER_LIMIT, "collector_limit_kernels", -1)                                              \
    X(LOST_DEFINITIONS, "collector_limit_entries", -1)                                             \
    X(LOST_NAMES, "name_limit_lookups", GPUTAP_NAMES_FULL)                                         \
    X(LOST_TIMELINE_UNTIMED, "timeline_untimed_entries", -1)                                       \
    X(LOST_TIMELINE_LIMIT, "timeline_limit_entries", -1)                                           \
    X(LOST_PC_DROPPED, "pc_dropped_samples", -1)                                                   \
    X(LOST_PC_UNATTRIBUTED, "pc_unattributed_samples", -1)                                         \
    X(LOST_PC_OVER_RATE, "pc_over_rate_samples", -1)                                               \
    X(LOST_ALLOCATIONS, "unfollowed_allocations", -1)                                              \
    X(LOST_SYMBOLS, "failed_symbol_lookups", -1)

#define COUNTERS(X)                                                                                \
    X(COUNT_ADMITTED, "admitted_launches", GPUTAP_ADMITTED)                                        \
    X(COUNT_DELIVERED, "delivered_launches", GPUTAP_DELIVERED)                                     \
    X(COUNT_SENT, "sent_kernels", GPUTAP_KERNELS_SENT)                                             \
    X(COUNT_STORED, "stored_kernels", -1)                                                          \
    X(COUNT_EARLIER, "earlier_kernels", -1)                                                        \
    X(COUNT_LATER_LAUNCHES, "later_launches", -1)                                                  \
    X(COUNT_LATER_KERNELS, "later_kernels", -1)                                                    \
    X(COUNT_OVERHEAD, "overhead_ns", GPUTAP_OVERHEAD_NS)                                           \
    X(COUNT_PICKS, "eager_picks", GPUTAP_EAGER_PICKS)                                              \
    X(COUNT_PICK_NS, "eager_pick_ns", GPUTAP_EAGER_PICK_NS)                                        \
    X(COUNT_VISITS, "visits", GPUTAP_VISITS)

enum amount {
#define AMOUNT(name, text, counter) name,
    LOSSES(AMOUNT) COUNTERS(AMOUNT) AMOUNTS,
    FIRST_COUNTER = COUNT_ADMITTED
};
