#include "agent/output/devices.h"

#include "agent/base/driver.h"
#include "agent/base/options.h"
#include "agent/output/probes.h"
#include "common/base.h"
#include "common/driver_abi.h"

static struct {
    struct gputap_message head;
    struct gputap_device devices[64];
} message;

static __u32 attribute_of(int device, enum device_attribute attribute)
{
    int value = 0;
    return driver.DeviceGetAttribute(&value, attribute, device) ? 0 : (__u32)value;
}

/* These calls need no context, and so make none. */
static void describe_devices(void)
{
    message.head = ARRAY_HEAD(GPUTAP_MSG_DEVICE, struct gputap_device);
    for (int number = 0; number < (int)COUNT_OF(message.devices); number++) {
        struct gputap_device *device = &message.devices[number];

        if (driver.DeviceGetUuid_v2(device->uuid, number) ||
            driver.DeviceGetName(device->name, sizeof device->name - 1, number))
            return;
        device->device = (__u32)number;
        device->multiprocessors = attribute_of(number, DEVICE_MULTIPROCESSOR_COUNT);
        device->clock_khz = attribute_of(number, DEVICE_CLOCK_RATE);
        device->connections = options.connections;
        device->limits = (struct gputap_limits){
            .threads = attribute_of(number, DEVICE_MAX_THREADS_PER_MULTIPROCESSOR),
            .blocks = attribute_of(number, DEVICE_MAX_BLOCKS_PER_MULTIPROCESSOR),
            .registers = attribute_of(number, DEVICE_MAX_REGISTERS_PER_MULTIPROCESSOR),
            .shared_bytes = attribute_of(number, DEVICE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
            .shared_bytes_reserved = attribute_of(number, DEVICE_RESERVED_SHARED_MEMORY_PER_BLOCK),
        };
        message.head.count++;
    }
}

const struct gputap_device *device_at(unsigned number)
{
    if (!message.head.type)
        describe_devices();
    return number < message.head.count ? &message.devices[number] : NULL;
}

void devices_send(void)
{
    if (device_at(0))
        message_send(&message.head,
                     sizeof message.head + message.head.count * sizeof *message.devices);
}
