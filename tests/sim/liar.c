/*
 * A library that has the agent's probe and says anything through it: random messages and pointers,
 * or a flood of kernels that are all different.
 */
#include "agent/output/probes.h"
#include "common/base.h"
#include "common/hash.h"

struct agent agent = {.instance = 1};

static union {
    struct gputap_message head;
    struct gputap_status status;
    uint64_t words[2 * GPUTAP_MESSAGE_MAX / sizeof(uint64_t)];
} message;

static uint64_t random_state = 1;

static void send_noise(void)
{
    size_t size =
        random_next(&random_state) % (random_next(&random_state) % 50 ? 2000 : sizeof message);
    const void *address =
        random_next(&random_state) % 50 ? &message : (void *)random_next(&random_state);

    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        message.words[i] = random_next(&random_state) >> random_next(&random_state) % 64;
    message.head.type %= 7;
    message.head.instance = agent.instance;
    if (random_next(&random_state) % 4) {
        message.head.tail = sizeof message.head + message.head.tail % 64;
        message.head.stride = 8 + message.head.stride % 80;
        message.head.count %= 16;
    }
    message_send(address, size);
}

static void send_flood(void)
{
    struct gputap_kernel *kernels = (struct gputap_kernel *)(&message.head + 1);

    message.head = ARRAY_HEAD(GPUTAP_MSG_KERNELS, *kernels);
    for (; message.head.count < 400; message.head.count++)
        kernels[message.head.count] =
            (struct gputap_kernel){1, 2, .correlation_id = (uint32_t)random_next(&random_state),
                                   .stream = (uint32_t)random_state};
    message_flush(&message.head);
}

void lie(bool flood, int milliseconds);

void lie(bool flood, int milliseconds)
{
    while (!messages_are_heard())
        sleep_ns(NS_PER_MS);
    message.status = (struct gputap_status){MESSAGE_HEAD(GPUTAP_MSG_STATUS, message.status),
                                            .state = GPUTAP_COLLECTING};
    message_send(&message.head, sizeof message.status);
    for (uint64_t end = now_ns() + (uint64_t)milliseconds * NS_PER_MS; now_ns() < end;)
        (flood ? send_flood : send_noise)();
}
