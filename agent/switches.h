/*
 * Turns CUPTI's callbacks for API calls on, and safely off again.
 *
 * A thread that has had a call's entry callback must get its exit callback too, or CUPTI gives all
 * its later launches one correlation id, or crashes. So a callback goes off only while no thread is
 * in that call, and a thread that was just entering turns it back on.
 */
#pragma once

#include "agent/state.h"
#include "agent/threads.h"

/* Worker only. The first returns CUPTI's result. Call the second at each tick while resting. */
int switch_on(enum cupti_domain domain, __u32 id);
void switches_turn_off(void);

extern atomic_bool switches_are_closing;
void switch_hold(struct thread *thread, enum cupti_domain domain, __u32 id);

/* In every callback for an API call. `thread` may be NULL. */
static inline void switch_note(struct thread *thread, enum cupti_domain domain, __u32 id,
                               bool enters)
{
    if (enters && (!thread || RELAXED(switches_are_closing)))
        switch_hold(thread, domain, id);
    else if (thread)
        atomic_store_explicit(&thread->in_call[domain], enters ? id : 0, memory_order_release);
}
