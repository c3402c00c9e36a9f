#include "agent/output/probes.h"

/* Registers only: Parca's collector cannot decode indexed or PC-relative operands. */
#define STAP_SDT_ARG_CONSTRAINT r
#define _SDT_HAS_SEMAPHORES 1 // NOLINT(bugprone-reserved-identifier): <sys/sdt.h> names it
#include <sys/sdt.h>

#include "agent/output/ring.h"
#include "common/cupti_abi.h"

#ifdef __clang__
#define ONE_SITE __attribute__((noinline, used))
#else
#define ONE_SITE __attribute__((noipa, used))
#endif

#define DEFINE_SEMAPHORE(probe)                                                                    \
    __attribute__((section(".probes"), used)) unsigned short probe##_semaphore;
PROBE_SEMAPHORES(DEFINE_SEMAPHORE)

ONE_SITE void probe_cuda_correlation(uint32_t id, int32_t cbid, const char *name)
{
    STAP_PROBE3(parcagpu, cuda_correlation, id, cbid, name);
}

ONE_SITE void probe_kernel_executed(const struct cupti_kernel *kernel, const char *name)
{
    STAP_PROBE8(parcagpu, kernel_executed, kernel->start, kernel->end, kernel->correlation_id,
                kernel->device, kernel->stream, kernel->graph_id, kernel->graph_node_id, name);
}

ONE_SITE void probe_activity_batch(const struct cupti_kernel *const *records, uint32_t count)
{
    STAP_PROBE2(parcagpu, activity_batch, records, count);
}

ONE_SITE void probe_error(int32_t code, const char *message, const char *component)
{
    STAP_PROBE3(parcagpu, error, code, message, component);
}

ONE_SITE void probe_pc_sample_batch(const struct cupti_pc *const *records, uint32_t count)
{
    STAP_PROBE2(parcagpu, pc_sample_batch, records, count);
}

ONE_SITE void probe_stall_reason_map(const char *names, uint32_t count)
{
    STAP_PROBE2(parcagpu, stall_reason_map, names, count);
}

ONE_SITE void probe_cubin_loaded(uint64_t crc, const void *bytes, uint64_t size)
{
    STAP_PROBE3(parcagpu, cubin_loaded, crc, bytes, size);
}

ONE_SITE void probe_cubin_unloaded(uint64_t crc)
{
    STAP_PROBE1(parcagpu, cubin_unloaded, crc);
}

ONE_SITE void probe_gpu_config(uint32_t device, uint32_t factor, uint32_t clock_khz,
                               uint32_t multiprocessors)
{
    STAP_PROBE4(parcagpu, gpu_config, device, factor, clock_khz, multiprocessors);
}

/* These never fire. A tracer attaches to them for their semaphores alone. */
ONE_SITE static void silent_sites(void)
{
    STAP_PROBE(gputap, keep_all);
    STAP_PROBE(gputap, timeline);
    STAP_PROBE(gputap, optional_timeline);
    STAP_PROBE(gputap, pc_sampling);
    STAP_PROBE(gputap, repeat_names);
}

bool messages_are_heard(void)
{
    return PROBE_LISTENERS(gputap_message) || ring_is_open();
}

ONE_SITE void message_send(const struct gputap_message *message, size_t size)
{
    if (!messages_are_heard())
        return;
    ring_put(message, size);
    __asm__ volatile("" ::: "memory"); /* the tracer reads the message */
    STAP_PROBE2(gputap, message, message, (uint32_t)size);
}

void message_flush(struct gputap_message *message)
{
    if (message->count)
        message_send(message, message->tail + (size_t)message->count * message->stride);
    message->count = 0;
}
