/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */
/* What a collector may put into the map `settings`. All zero suits one on the host. */
#pragma once

#include <gputap/messages.h>

/* Samples are dropped first when a ring fills: without the other messages, they mean nothing. */
#define IS_SAMPLE(type)                                                                            \
    ((type) == GPUTAP_MSG_KERNELS || (type) == GPUTAP_MSG_LAUNCH || (type) == GPUTAP_MSG_CALLS ||  \
     (type) == GPUTAP_MSG_OPERATIONS || (type) == GPUTAP_MSG_RANGES ||                             \
     (type) == GPUTAP_MSG_PC_SAMPLES)

struct bpf_settings {
    __u64 pid_namespace_device; /* the collector's, where that is not the host's */
    __u64 pid_namespace_inode;
};

/* Set in a PID that is the host's, because the process has none that the collector could use. */
#define FOREIGN_PID (1U << 30)
