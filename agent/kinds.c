#include "agent/kinds.h"

#include <pthread.h>

#include "agent/cupti.h"
#include "common/base.h"

static struct kind {
    const __u32 number;
    bool is_on;
    unsigned holders;
} kinds[] = {
    {.number = CUPTI_KIND_CONCURRENT_KERNEL},
    {.number = CUPTI_KIND_COPY},
    {.number = CUPTI_KIND_MEMSET},
    {.number = CUPTI_KIND_PEER_COPY},
    {.number = CUPTI_KIND_STREAM},
};

/* CUPTI wants its switches thrown one at a time. Only traced launches take this lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool kinds_can_stop(void)
{
    return cupti.version >= CUPTI_VERSION_13_0_UPDATE_1;
}

static int settle(struct kind *kind)
{
    int error = 0;

    if (kind->holders && !kind->is_on) {
        error = CUPTI_CALL(ActivityEnable, kind->number);
        kind->is_on = !error;
    } else if (!kind->holders && kind->is_on && kinds_can_stop()) {
        error = CUPTI_CALL(ActivityDisable, kind->number);
        kind->is_on = false;
    }
    return error;
}

static int change(unsigned set, int holders)
{
    int cancel_state, error = 0;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    for (size_t step = 0; step < COUNT_OF(kinds); step++) {
        size_t i = holders > 0 ? step : COUNT_OF(kinds) - 1 - step;

        if (!(set >> i & 1))
            continue;
        kinds[i].holders += (unsigned)holders;
        if (holders > 0 ? !error : !kinds[i].holders)
            error = settle(&kinds[i]);
    }
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    return error;
}

int kinds_hold(unsigned set)
{
    return change(set, 1);
}

void kinds_release(unsigned set)
{
    change(set, -1);
}

void kinds_force_flush(void)
{
    pthread_mutex_lock(&lock);
    if (!kinds[0].is_on)
        CUPTI_CALL(ActivityFlushAll, CUPTI_FLUSH_FORCED);
    pthread_mutex_unlock(&lock);
}
