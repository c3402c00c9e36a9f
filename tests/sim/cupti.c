/*
 * A simulated libcupti.so.13, which the unchanged agent loads. docs/testing.md lists the SIM_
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

int cuptiGetGraphExecId(const struct sim_graph *graph, uint32_t *id);

/* The agent looks for this, and labels everything as simulated. */
const int simulatedCupti = 1;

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

__attribute__((constructor)) static void read_settings(void)
{
    settings.failing = getenv("SIM_FAIL");
    settings.hanging = getenv("SIM_HANG");
    settings.from_call = sim_setting("SIM_FROM_CALL", 1);
    settings.result = (int)sim_setting("SIM_RESULT", UNKNOWN_ERROR);
    settings.version = (uint32_t)sim_setting("SIM_CUPTI_VERSION", CUPTI_VERSION_13_0_UPDATE_1);
}

void harm(const char *cause)
{
    fprintf(stderr, "simulated CUPTI: the program crashes because %s\n", cause);
    abort();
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
    MAY_FAIL();
    *version = settings.version;
    return CUPTI_OK;
}

int cuptiGetResultString(int result, const char **text)
{
    MAY_FAIL();
    *text = result == CUPTI_E_ALREADY_SUBSCRIBED ? "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED"
                                                 : "a simulated error";
    return CUPTI_OK;
}

int cuptiSubscribe(void **subscriber, cupti_callback *callback, void *user)
{
    cupti_callback *none = NULL;

    MAY_FAIL();
    (void)user;
    if (settings.version < CUPTI_VERSION_12_9 && sim_hooks.is_initialized)
        harm("CUPTI was started late");
    if (sim_setting("SIM_SUBSCRIBE_RACE", 0) &&
        now_ns() < sim_hooks.graph_made_ns + 100 * NS_PER_MS)
        harm("a graph was being made during cuptiSubscribe");
    *subscriber = &sim_hooks;
    return atomic_compare_exchange_strong(&sim_hooks.callback, &none, callback)
               ? CUPTI_OK
               : CUPTI_E_ALREADY_SUBSCRIBED;
}

int cuptiEnableCallback(__u32 enable, void *subscriber, __u32 domain, __u32 id)
{
    MAY_FAIL();
    if (subscriber != &sim_hooks || domain > CUPTI_RESOURCE || id >= CUPTI_CALL_LIMIT)
        return CUPTI_E_INVALID_PARAMETER;
    if (domain == CUPTI_RUNTIME && id >= CUPTI_FIRST_RUNTIME_13_CALL &&
        settings.version < CUPTI_VERSION_13_0)
        return CUPTI_E_INVALID_PARAMETER;
    if (domain == CUPTI_DRIVER && id == CALL_OF_A_LATER_DRIVER)
        return CUPTI_E_INVALID_PARAMETER;
    if (!enable && sim_hooks.enabled[domain][id])
        harm("a callback was turned off");
    sim_hooks.enabled[domain][id] = enable;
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
    static const char *const names[CUPTI_CALL_LIMIT] = {
#define CALL_NAME(number, function) [number] = #function,
        SIM_HOST_CALLS(CALL_NAME) CALL_NAME(CALL_OF_A_LATER_DRIVER, cuMemcpyLater)};

    MAY_FAIL();
    *name = domain == CUPTI_DRIVER && id < CUPTI_CALL_LIMIT ? names[id] : NULL;
    return *name ? CUPTI_OK : CUPTI_E_INVALID_PARAMETER;
}

int cuptiGetStreamIdEx(void *context, void *stream, __u8 is_per_thread, __u32 *id)
{
    MAY_FAIL();
    (void)context;
    (void)is_per_thread;
    *id = ((const struct sim_stream *)stream)->id;
    return CUPTI_OK;
}

int cuptiActivityDisable(__u32 kind)
{
    MAY_FAIL();
    if (settings.version < CUPTI_VERSION_13_0_UPDATE_1)
        harm("tracing was turned off");
    check_switch(kind);
    sim_hooks.traced[kind] = false;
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
    *id = ((const struct sim_graph *)graph)->id;
    return CUPTI_OK;
}

int cuptiGetGraphExecId(const struct sim_graph *graph, uint32_t *id)
{
    MAY_FAIL();
    *id = graph->id;
    return CUPTI_OK;
}
