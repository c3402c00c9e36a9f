#include "agent/front/contexts.h"

#include <pthread.h>
#include <stdatomic.h>

#include "agent/base/driver.h"
#include "common/base.h"

#define ENDING_PATIENCE_NS (2 * NS_PER_S)

enum {
    MOST_CONTEXTS = 256,
    MOST_GPUS = 64,
};

static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

/* The first NULL ends them. */
static struct {
    void *_Atomic handle;
    void *mark; /* an event; the worker's */
} contexts[MOST_CONTEXTS];

static void *_Atomic launched_in[MOST_GPUS]; /* each GPU's context at its last new stream */
static atomic_bool have_shared_gpu;

bool contexts_hold(void)
{
    return pthread_rwlock_tryrdlock(&lock) == 0;
}

void contexts_release(void)
{
    pthread_rwlock_unlock(&lock);
}

bool contexts_begin_ending(void)
{
    struct timespec until = to_timespec(clock_ns(CLOCK_REALTIME) + ENDING_PATIENCE_NS);

    return pthread_rwlock_timedwrlock(&lock, &until) == 0;
}

void contexts_finish_ending(bool had_begun)
{
    if (had_begun)
        pthread_rwlock_unlock(&lock);
}

static void remember(void *context)
{
    for (size_t i = 0; context && i < MOST_CONTEXTS; i++) {
        void *found = contexts[i].handle;

        if ((!found && atomic_compare_exchange_strong(&contexts[i].handle, &found, context)) ||
            found == context)
            return;
    }
}

void *contexts_note_current(void)
{
    void *context = NULL;

    if (driver.CtxGetCurrent(&context))
        return NULL;
    remember(context);
    return context;
}

void contexts_note_launch(void *context)
{
    int device = 0;

    if (!context || driver.CtxGetDevice(&device) || (unsigned)device >= MOST_GPUS)
        return;

    void *before = atomic_exchange(&launched_in[device], context);
    if (before && before != context)
        have_shared_gpu = true;
}

bool contexts_have_shared_gpu(void)
{
    return have_shared_gpu;
}

void contexts_forget_all(bool destroys_events)
{
    for (size_t i = 0; contexts_at(i); i++) {
        if (contexts[i].mark && destroys_events)
            driver.EventDestroy_v2(contexts[i].mark);
        contexts[i].mark = NULL;
        contexts[i].handle = NULL;
    }
    for (size_t i = 0; i < MOST_GPUS; i++)
        launched_in[i] = NULL;
}

void *contexts_at(size_t index)
{
    return index < MOST_CONTEXTS ? contexts[index].handle : NULL;
}

/* Retaining a primary context that is active neither makes nor ends one. */
size_t contexts_discover(void)
{
    int devices = 0;
    size_t count = 0;

    if (!contexts_hold())
        return 0;
    driver.DeviceGetCount(&devices);
    for (int device = 0; device < devices; device++) {
        void *context = NULL;
        unsigned flags;
        int is_active = 0;

        if (!driver.DevicePrimaryCtxGetState(device, &flags, &is_active) && is_active &&
            !driver.DevicePrimaryCtxRetain(&context, device)) {
            remember(context);
            driver.DevicePrimaryCtxRelease_v2(device);
        }
    }
    while (contexts_at(count))
        count++;
    contexts_release();
    return count;
}

/* Calls `function` with each context current in turn, until it returns false. */
static bool in_each_context(bool (*function)(size_t index, void *result), void *result)
{
    bool is_well = true;

    if (!contexts_hold())
        return false;
    for (size_t i = 0; is_well && contexts_at(i); i++)
        is_well = !driver.CtxSetCurrent(contexts_at(i)) && function(i, result);
    driver.CtxSetCurrent(NULL);
    contexts_release();
    return is_well;
}

static bool mark(size_t index, void *unused)
{
    void **event = &contexts[index].mark;

    (void)unused;
    return (*event || !driver.EventCreate(event, DRIVER_EVENT_WITHOUT_TIMING)) &&
           !driver.CtxRecordEvent(contexts_at(index), *event);
}

bool contexts_mark(void)
{
    return driver.CtxRecordEvent && in_each_context(mark, NULL);
}

static bool has_reached_mark(size_t index, void *unused)
{
    (void)unused;
    return !contexts[index].mark || driver.EventQuery(contexts[index].mark) == DRIVER_OK;
}

bool contexts_have_reached_mark(void)
{
    return in_each_context(has_reached_mark, NULL);
}

static bool lower_to_free_bytes(size_t index, void *least)
{
    size_t available = 0, total;

    (void)index;
    driver.MemGetInfo_v2(&available, &total);
    *(size_t *)least = MIN(*(size_t *)least, available);
    return true;
}

size_t contexts_free_bytes(void)
{
    size_t least = SIZE_MAX;

    in_each_context(lower_to_free_bytes, &least);
    return least;
}

struct memory_list {
    struct gpu_memory *at;
    size_t count;
};

static bool read_memory(size_t index, void *result)
{
    struct memory_list *list = result;
    int device = 0;

    (void)index;
    if (!driver.CtxGetDevice(&device) && (size_t)device < list->count && !list->at[device].total)
        driver.MemGetInfo_v2(&list->at[device].available, &list->at[device].total);
    return true;
}

void contexts_read_memory(struct gpu_memory *gpus, size_t count)
{
    in_each_context(read_memory, &(struct memory_list){gpus, count});
}

void contexts_prepare_worker(void)
{
    driver.ThreadExchangeStreamCaptureMode(&(int){DRIVER_CAPTURE_MODE_RELAXED});
}
