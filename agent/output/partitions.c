#include "agent/output/partitions.h"

#include "agent/base/driver.h"
#include "agent/output/probes.h"

uint32_t partition_of(void *stream)
{
    struct driver_resource resource;
    void *green_context = NULL;

    if (driver.StreamGetGreenCtx(stream, &green_context) || !green_context ||
        driver.GreenCtxGetDevResource(green_context, &resource, DRIVER_RESOURCE_MULTIPROCESSORS))
        return 0;
    return resource.multiprocessors;
}

void partition_send(uint32_t multiprocessors, uint32_t stream, uint32_t traced_stream)
{
    struct gputap_partition message = {MESSAGE_HEAD(GPUTAP_MSG_PARTITION, message), stream,
                                       multiprocessors, .traced_stream = traced_stream};

    if (multiprocessors)
        message_send(&message.head, sizeof message);
}
