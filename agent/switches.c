#include "agent/switches.h"

#include <pthread.h>

#include "agent/cupti.h"
#include "common/base.h"

#define RETRY_NS (20 * NS_PER_US)

enum {
    ATTEMPTS = 50 /* in a tick */
};

atomic_bool switches_are_closing;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_on[CUPTI_RUNTIME + 1][CUPTI_CALL_LIMIT];
static atomic_uint on_count;
static atomic_bool has_unknown_thread; /* whose calls cannot be followed */

static int set(enum cupti_domain domain, __u32 id, bool on)
{
    int result =
        is_on[domain][id] == on ? CUPTI_OK : cupti.EnableCallback(on, cupti.subscriber, domain, id);

    if (result == CUPTI_OK && is_on[domain][id] != on) {
        is_on[domain][id] = on;
        on_count += on ? 1 : -1U;
    }
    return result;
}

int switch_on(enum cupti_domain domain, __u32 id)
{
    pthread_mutex_lock(&lock);
    int result = set(domain, id, true);
    switches_are_closing = false;
    pthread_mutex_unlock(&lock);
    return result;
}

void switch_hold(struct thread *thread, enum cupti_domain domain, __u32 id)
{
    if (!thread && has_unknown_thread && !switches_are_closing)
        return;
    pthread_mutex_lock(&lock);
    if (thread)
        thread->in_call[domain] = id;
    else
        has_unknown_thread = true;
    set(domain, id, true);
    pthread_mutex_unlock(&lock);
}

static bool is_anyone_in(enum cupti_domain domain, __u32 id)
{
    const struct thread *thread;

    for (unsigned i = 0; (thread = thread_at(i)); i++)
        if (thread->in_call[domain] == id)
            return true;
    return has_unknown_thread;
}

/* The first call only warns, so that each thread has long seen the warning when a switch goes. */
void switches_turn_off(void)
{
    if (!atomic_exchange(&switches_are_closing, true))
        return;
    for (int attempt = 0; attempt < ATTEMPTS && on_count && !has_unknown_thread; attempt++) {
        pthread_mutex_lock(&lock);
        for (enum cupti_domain domain = CUPTI_DRIVER; domain <= CUPTI_RUNTIME; domain++)
            for (__u32 id = 1; id < CUPTI_CALL_LIMIT; id++)
                if (is_on[domain][id] && !is_anyone_in(domain, id))
                    set(domain, id, false);
        pthread_mutex_unlock(&lock);
        sleep_ns(RETRY_NS);
    }
}
