#include "agent/output/partitions.h"

#include "agent/base/driver.h"
#include "agent/output/probes.h"

void partitions_announce(struct message_queue *queue, void *stream)
{
    struct driver_resource resource;
    void *green_context = NULL;
    __u64 id;

    if (driver.StreamGetGreenCtx(stream, &green_context) || !green_context ||
        driver.GreenCtxGetDevResource(green_context, &resource, DRIVER_RESOURCE_MULTIPROCESSORS) ||
        driver.StreamGetId(stream, &id))
        return;

    struct gputap_partition message = {MESSAGE_HEAD(GPUTAP_MSG_PARTITION, message), (__u32)id,
                                       resource.multiprocessors};
    queue_put(queue, &message.head, sizeof message);
}
