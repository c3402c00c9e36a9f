/*
 * A simulated libcupti.so.13, which the unchanged agent loads. tests/README.md lists the SIM_
 * variables that make it misbehave.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base.h"
#include "tests/sim/buffers.h"
#include "tests/sim/cupti.h"
#include "tests/sim/driver.h"

/* The agent looks for this, and labels everything as simulated. */
const int simulatedCupti = 1;

#define FINALIZE_NS NS_PER_MS

enum {
    CALL_OF_A_LATER_DRIVER = 900,
    UNKNOWN_ERROR = 999
};

static struct {
    const char *failing, *hanging;
    uint64_t from_call;
    int result;
    uint32_t version;
} settings;

atomic_bool was_tracing_turned_off;

__attribute__((constructor)) static void read_settings(void)
{
    settings.failing = getenv("SIM_FAIL");
    settings.hanging = getenv("SIM_HANG");
    settings.from_call = sim_setting("SIM_FROM_CALL", 1);
    settings.result = (int)sim_setting("SIM_RESULT", UNKNOWN_ERROR);
    settings.version = (uint32_t)sim_setting("SIM_CUPTI_VERSION", CUPTI_VERSION_13_0_UPDATE_1);
}

void start_cupti(void)
{
    if (!sim_hooks.is_cupti_started && !atomic_exchange(&sim_hooks.is_cupti_started, true))
        sim_hooks.cupti_starts++;
}

int injected_result(const char *function)
{
    static _Atomic uint64_t calls;
    bool fails = settings.failing && strcmp(settings.failing, function) == 0;
    bool hangs = settings.hanging && strcmp(settings.hanging, function) == 0;

    if (!(fails || hangs) || ++calls < settings.from_call)
        return CUPTI_OK;
    if (hangs)
        pause();
    errno = EIO; /* which the agent must keep from the program */
    return settings.result;
}

int cuptiGetVersion(__u32 *version)
{
    MAY_FAIL_UNSTARTED();
    *version = settings.version;
    return CUPTI_OK;
}

int cuptiGetResultString(int result, const char **text)
{
    MAY_FAIL_UNSTARTED();
    *text = result == CUPTI_E_ALREADY_SUBSCRIBED ? "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED"
                                                 : "a simulated error";
    return CUPTI_OK;
}

int cuptiGetTimestamp(__u64 *time)
{
    MAY_FAIL_UNSTARTED();
    *time = sim_wall_time(now_ns());
    return CUPTI_OK;
}

int cuptiSubscribe(void **subscriber, cupti_callback *callback, void *user)
{
    cupti_callback *none = NULL;

    MAY_FAIL();
    /* Once one copy of CUPTI has started, another is refused for good. */
    if (sim_hooks.callback || (sim_hooks.first_cupti && sim_hooks.first_cupti != &settings))
        return CUPTI_E_ALREADY_SUBSCRIBED;
    if (sim_hooks.is_initialized &&
        (settings.version < CUPTI_VERSION_12_8 ||
         (settings.version < CUPTI_VERSION_12_9 && sim_is_another_thread_inside())))
        harm("CUPTI was started late");
    if (sim_is_another_thread_in_graph_call())
        harm("another thread was in a graph call during cuptiSubscribe");
    sim_wait_for_all_contexts();
    if (!atomic_compare_exchange_strong(&sim_hooks.callback, &none, callback))
        return CUPTI_E_ALREADY_SUBSCRIBED;
    sim_hooks.first_cupti = &settings;
    sim_hooks.user = user;
    *subscriber = &sim_hooks;
    return CUPTI_OK;
}

static bool is_subscriber(const void *subscriber)
{
    return subscriber == &sim_hooks && sim_hooks.callback;
}

static void forget_subscriber(void)
{
    for (size_t domain = 0; domain < COUNT_OF(sim_hooks.enabled); domain++)
        for (size_t id = 0; id < CUPTI_CALL_LIMIT; id++)
            sim_hooks.enabled[domain][id] = false;
    sim_hooks.callback = NULL;
}

int cuptiUnsubscribe(void *subscriber)
{
    MAY_FAIL();
    if (!is_subscriber(subscriber))
        return CUPTI_E_INVALID_PARAMETER;
    forget_subscriber();
    return CUPTI_OK;
}

int cuptiFinalize(void)
{
    MAY_FAIL();
    if (was_tracing_turned_off)
        harm("CUPTI was finalized after tracing had been turned off");
    if (is_pc_sampling())
        harm("CUPTI was finalized during PC sampling");
    sim_hooks.finalizer = pthread_self();
    sim_hooks.is_finalizing = true;
    if (sim_is_another_thread_inside())
        harm("CUPTI was finalized while another thread was inside the driver");
    if (sim_hooks.captures)
        harm("CUPTI was finalized during a stream capture");
    sim_wait_for_all_contexts();
    buffers_stop_thread();
    sleep_ns(FINALIZE_NS);
    forget_subscriber();
    for (size_t kind = 0; kind < COUNT_OF(sim_hooks.traced); kind++)
        sim_hooks.traced[kind] = false;
    buffers_end();
    sim_hooks.next_correlation_id = 1;
    sim_hooks.is_cupti_started = false;
    sim_hooks.is_finalizing = false;
    return CUPTI_OK;
}

static void switch_callback(__u32 enable, __u32 domain, __u32 id)
{
    if (!enable && sim_hooks.enabled[domain][id])
        harm("a callback was turned off");
    sim_hooks.enabled[domain][id] = enable;
}

int cuptiEnableDomain(__u32 enable, void *subscriber, __u32 domain)
{
    MAY_FAIL();
    if (!is_subscriber(subscriber) || domain > CUPTI_RESOURCE)
        return CUPTI_E_INVALID_PARAMETER;
    for (__u32 id = 1; id < CUPTI_CALL_LIMIT; id++)
        switch_callback(enable, domain, id);
    return CUPTI_OK;
}

int cuptiEnableCallback(__u32 enable, void *subscriber, __u32 domain, __u32 id)
{
    MAY_FAIL();
    if (!is_subscriber(subscriber) || domain > CUPTI_RESOURCE || id >= CUPTI_CALL_LIMIT)
        return CUPTI_E_INVALID_PARAMETER;
    if (domain == CUPTI_RUNTIME && id >= CUPTI_FIRST_RUNTIME_13_CALL &&
        settings.version < CUPTI_VERSION_13_0)
        return CUPTI_E_INVALID_PARAMETER;
    if (domain == CUPTI_DRIVER && id == CALL_OF_A_LATER_DRIVER)
        return CUPTI_E_INVALID_PARAMETER;
    switch_callback(enable, domain, id);
    return CUPTI_OK;
}

int cuptiActivityRegisterCallbacks(cupti_buffer_request *request, cupti_buffer_done *done)
{
    MAY_FAIL();
    buffers_start(request, done);
    return CUPTI_OK;
}

int cuptiActivitySetAttribute(__u32 attribute, size_t *size, void *value)
{
    MAY_FAIL();
    if (attribute != CUPTI_BUFFER_FOR_EACH_THREAD || *size != 1 || sim_hooks.record)
        return CUPTI_E_INVALID_PARAMETER;
    buffers_share(!*(const __u8 *)value);
    return CUPTI_OK;
}

static void check_switch(__u32 kind)
{
    if (kind == CUPTI_KIND_COPY && !sim_hooks.traced[CUPTI_KIND_CONCURRENT_KERNEL])
        harm("the tracing of copies was switched while kernels were not traced");
    if (kind == CUPTI_KIND_COPY && sim_hooks.copy_calls)
        harm("the tracing of copies was switched under one");
}

int cuptiActivityEnable(__u32 kind)
{
    MAY_FAIL();
    if (!sim_hooks.record || kind >= COUNT_OF(sim_hooks.traced))
        return CUPTI_E_INVALID_PARAMETER;
    if (kind == CUPTI_KIND_CONCURRENT_KERNEL && is_pc_sampling())
        return CUPTI_E_NOT_COMPATIBLE;
    check_switch(kind);
    sim_hooks.traced[kind] = true;
    return CUPTI_OK;
}

int cuptiActivityEnableAndDump(__u32 kind)
{
    MAY_FAIL();
    for (uint32_t i = 0; kind == CUPTI_KIND_STREAM && i < sim_hooks.streams; i++)
        sim_describe_stream(SIM_FIRST_STREAM + i);
    return CUPTI_OK;
}

int cuptiGetCallbackName(__u32 domain, __u32 id, const char **name)
{
    static const char *const names[CUPTI_CALL_LIMIT] = {[CALL_OF_A_LATER_DRIVER] = "cuMemcpyLater",
#define NAME(function, number, ...) [number] = #function,
#define NAMES(function, number, kind, parameters, arguments, other_number)                         \
    [number] = #function, [other_number] = (#function "_ptsz"),
                                                        SIM_ENTRY_POINTS(NAME, NAMES)};

    MAY_FAIL();
    *name = domain == CUPTI_DRIVER && id < CUPTI_CALL_LIMIT ? names[id] : NULL;
    return *name ? CUPTI_OK : CUPTI_E_INVALID_PARAMETER;
}

int cuptiGetStreamIdEx(void *context, void *stream, __u8 is_per_thread, __u32 *id)
{
    MAY_FAIL();
    (void)context;
    *id = sim_stream_id(stream, is_per_thread);
    return *id ? CUPTI_OK : CUPTI_E_INVALID_PARAMETER;
}

int cuptiActivityDisable(__u32 kind)
{
    MAY_FAIL();
    if (settings.version < CUPTI_VERSION_13_0_UPDATE_1)
        harm("tracing was turned off");
    check_switch(kind);
    if (atomic_exchange(&sim_hooks.traced[kind], false) && kind == CUPTI_KIND_CONCURRENT_KERNEL)
        was_tracing_turned_off = true;
    return CUPTI_OK;
}

int cuptiActivityFlushAll(__u32 flags)
{
    MAY_FAIL();
    buffers_flush(flags & CUPTI_FLUSH_FORCED);
    return CUPTI_OK;
}

int cuptiActivityGetNextRecord(__u8 *buffer, size_t used, struct cupti_kernel **record)
{
    __u8 *next = *record ? (__u8 *)*record + SIM_RECORD_BYTES : buffer;

    MAY_FAIL();
    if (next >= buffer + used)
        return CUPTI_E_NO_MORE_RECORDS;
    if (((struct cupti_kernel *)next)->kind & SIM_HALF_WRITTEN)
        return CUPTI_E_INVALID_KIND;
    *record = (struct cupti_kernel *)next;
    return CUPTI_OK;
}

int cuptiActivityGetNumDroppedRecords(void *context, __u32 stream, size_t *dropped)
{
    MAY_FAIL();
    (void)context;
    (void)stream;
    *dropped = buffers_take_dropped();
    return CUPTI_OK;
}

int cuptiGetGraphId(void *graph, __u32 *id)
{
    MAY_FAIL();
    *id = sim_graph_id(graph);
    return *id ? CUPTI_OK : CUPTI_E_INVALID_PARAMETER;
}

int cuptiGetGraphExecId(void *graph, __u32 *id)
{
    MAY_FAIL();
    *id = sim_graph_id(graph);
    return *id ? CUPTI_OK : CUPTI_E_INVALID_PARAMETER;
}
