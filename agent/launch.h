/*
 * The launch path, which runs in CUPTI's callbacks on the program's threads. A launch that is not
 * picked takes no lock, allocates nothing and makes no system call.
 */
#pragma once

#include "agent/options.h"
#include "common/cupti_abi.h"

struct thread;

enum parameter_layout {
    LAYOUT_OPAQUE,
    LAYOUT_KERNEL,
    LAYOUT_KERNEL_EX,
    LAYOUT_GRAPH
};

struct launch_call {
    enum cupti_domain domain;
    __u32 id;
    enum parameter_layout layout;
};

static inline enum launch_kind launch_kind_of(const struct launch_call *call)
{
    return call->layout == LAYOUT_GRAPH ? GRAPH : EAGER;
}

int launch_init(void);
void launch_enter(struct thread *thread, const struct launch_call *api,
                  const struct cupti_call *call);
void launch_exit(struct thread *thread, const struct launch_call *api,
                 const struct cupti_call *call);

/* A graph node was made on this thread: if that is inside a launch, its stream is capturing. */
void launch_captured(void);
