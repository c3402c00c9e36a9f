#include "agent/front/stopwatch.h"

#include "agent/base/driver.h"
#include "agent/base/memory.h"
#include "agent/base/state.h"
#include "agent/front/contexts.h"
#include "common/base.h"

enum {
    MOST_STOPWATCHES = 4096
};

static struct pool pool;
static atomic_uint generation; /* events of an earlier one must not be touched */

int stopwatches_init(void)
{
    return pool_init(&pool, sizeof(struct stopwatch), MOST_STOPWATCHES);
}

static void destroy_events(struct stopwatch *stopwatch)
{
    for (size_t i = 0; i < COUNT_OF(stopwatch->events); i++) {
        if (stopwatch->events[i] && stopwatch->generation == generation)
            driver.EventDestroy_v2(stopwatch->events[i]);
        stopwatch->events[i] = NULL;
    }
    stopwatch->context = NULL;
}

static bool provide_events(struct stopwatch *stopwatch, void *context)
{
    if (stopwatch->context == context && stopwatch->generation == generation)
        return true;
    destroy_events(stopwatch);
    stopwatch->generation = generation;
    if (driver.EventCreate(&stopwatch->events[0], 0) ||
        driver.EventCreate(&stopwatch->events[1], 0))
        return false;
    stopwatch->context = context;
    return true;
}

/* The front has asked already, but a wrong answer here would change the program's graph. */
static bool may_be_capturing(void *stream)
{
    int status = 0;

    return driver.StreamIsCapturing(stream, &status) || status;
}

struct stopwatch *stopwatch_start(const struct launch *launch, bool uses_events)
{
    if (!contexts_hold())
        return NULL;

    struct stopwatch *stopwatch = pool_take(&pool);
    if (!stopwatch) {
        counter_add(GPUTAP_MAP_FULL, 1);
        contexts_release();
        return NULL;
    }

    void *context = contexts_note_current();
    stopwatch->state = STOPWATCH_BLANK;
    stopwatch->is_noted = false;
    if (uses_events && context && !may_be_capturing(launch->stream) &&
        provide_events(stopwatch, context)) {
        stopwatch->host_ns = now_ns();
        if (!driver.EventRecord(stopwatch->events[0], launch->stream))
            stopwatch->state = STOPWATCH_RUNNING;
    }
    return stopwatch;
}

static __u32 attribute_of(const struct launch *launch, int attribute, int device)
{
    int value = 0;

    if (driver.KernelGetAttribute(&value, attribute, launch->handle, device) &&
        driver.FuncGetAttribute(&value, attribute, launch->handle))
        return 0;
    return (__u32)value;
}

static struct gputap_kernel describe(const struct launch *launch)
{
    const struct cupti_geometry *geometry = launch->geometry;
    struct gputap_kernel kernel = {0};
    int device = 0;

    driver.CtxGetDevice(&device);
    kernel.device = (__u32)device;
    kernel.stream = driver_stream_id(launch);
    if (!geometry)
        return kernel;
    for (int axis = 0; axis < 3; axis++) {
        kernel.grid[axis] = geometry->grid[axis];
        kernel.block[axis] = (__u16)geometry->block[axis];
    }
    kernel.registers = (__u16)attribute_of(launch, DRIVER_FUNCTION_REGISTERS, device);
    kernel.shared_bytes =
        geometry->shared_bytes + attribute_of(launch, DRIVER_FUNCTION_SHARED_BYTES, device);
    return kernel;
}

/* In a thread's usual mode, asking about an event can fail another thread's stream capture. */
static int time_between(float *milliseconds, void *first, void *second)
{
    int mode = DRIVER_CAPTURE_MODE_RELAXED;

    driver.ThreadExchangeStreamCaptureMode(&mode);

    int result = driver.EventElapsedTime(milliseconds, first, second);
    driver.ThreadExchangeStreamCaptureMode(&mode);
    return result;
}

static bool has_happened(void *event)
{
    return time_between(&(float){0}, event, event) == DRIVER_OK;
}

void stopwatch_stop(struct stopwatch *stopwatch, const struct launch *launch, bool has_run)
{
    if (stopwatch->state == STOPWATCH_RUNNING) {
        bool is_stopped = has_run && stopwatch->generation == generation &&
                          !driver.EventRecord(stopwatch->events[1], launch->stream);

        stopwatch->host_ns = now_ns() - stopwatch->host_ns;
        stopwatch->was_idle = is_stopped && has_happened(stopwatch->events[0]);
        stopwatch->state = is_stopped ? STOPWATCH_RUNNING : STOPWATCH_BLANK;
    }
    if (has_run)
        stopwatch->launched = describe(launch);
    contexts_release();
}

static void try_to_read(struct stopwatch *stopwatch)
{
    float milliseconds = 0;
    int result = stopwatch->generation == generation
                     ? time_between(&milliseconds, stopwatch->events[0], stopwatch->events[1])
                     : -1;

    stopwatch->elapsed_ns = (uint64_t)((double)MAX(milliseconds, 0) * 1e6);
    if (result != DRIVER_NOT_READY)
        stopwatch->state = result == DRIVER_OK ? STOPWATCH_READ : STOPWATCH_BLANK;
}

enum stopwatch_state stopwatch_read(struct stopwatch *stopwatch)
{
    if (!contexts_hold())
        return STOPWATCH_RUNNING;
    if (stopwatch->state == STOPWATCH_RUNNING) {
        if (stopwatch->generation == generation)
            driver.CtxSetCurrent(stopwatch->context);
        try_to_read(stopwatch);
        driver.CtxSetCurrent(NULL);
    }

    enum stopwatch_state state = stopwatch->state;
    contexts_release();
    return state;
}

enum launch_stage stopwatch_stage(struct stopwatch *stopwatch)
{
    enum launch_stage stage = LAUNCH_UNSEEN;

    if (!contexts_hold())
        return stage;
    if (stopwatch->generation == generation && !driver.CtxSetCurrent(stopwatch->context))
        stage = has_happened(stopwatch->events[0]) ? LAUNCH_STARTED : LAUNCH_QUEUED;
    driver.CtxSetCurrent(NULL);
    contexts_release();
    return stage;
}

void stopwatch_free(struct stopwatch *stopwatch)
{
    pool_give(&pool, stopwatch);
}

void stopwatches_drop_events(bool is_alone)
{
    for (uint32_t i = 0; is_alone && i < pool.touched; i++) {
        struct stopwatch *stopwatch = pool_item(&pool, i);

        if (stopwatch->state == STOPWATCH_RUNNING && stopwatch->context)
            try_to_read(stopwatch);
        destroy_events(stopwatch);
    }
    generation++;
}
