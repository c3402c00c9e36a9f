/*
 * Says through a probe like the agent's what a very busy agent would, with no simulator to slow it:
 * fleet_sender KERNELS_PER_LAUNCH RECORDS_PER_SECOND. Prints the records sent and the seconds
 * taken. A collector finds it only under a name such as libgputap-sender.so.
 */
#define _SDT_HAS_SEMAPHORES 1 // NOLINT(bugprone-reserved-identifier)

#include <gputap/messages.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>

#include "common/base.h"
#include "common/hash.h"

#define RUN_NS (20 * NS_PER_S)
#define TICK_NS (100 * NS_PER_MS)

enum {
    NAMES = 200,
    BATCH = 128,
};

#define MESSAGE_HEAD(kind, fixed_part) ((struct gputap_message){kind, sizeof(fixed_part), 0, 0, 1})
#define ARRAY_HEAD(kind, element)                                                                  \
    ((struct gputap_message){kind, sizeof(struct gputap_message), sizeof(element), 0, 1})

__attribute__((section(".probes"))) volatile unsigned short gputap_message_semaphore,
    gputap_repeat_names_semaphore;

static uint64_t counters[GPUTAP_COUNTERS], uncounted[NAMES], random_state = 1;
static uint32_t nodes;

static struct {
    struct gputap_message head;
    struct gputap_kernel kernels[BATCH];
} batch;

static __attribute__((noinline)) void message_send(const struct gputap_message *message,
                                                   size_t size)
{
    __asm__ volatile("" ::: "memory"); /* the tracer reads the message */
    STAP_PROBE2(gputap, message, message, (uint32_t)size);
}

static void message_flush(struct gputap_message *message)
{
    if (message->count)
        message_send(message, message->tail + (size_t)message->count * message->stride);
    message->count = 0;
}

static struct gputap_site site_of(uint64_t launch)
{
    uint64_t name = launch % NAMES + 1;

    return nodes > 1 ? (struct gputap_site){.id = 1, .graph_id = 1}
                     : (struct gputap_site){.id = name, .name = name};
}

static void send_names(void)
{
    struct {
        struct gputap_name name;
        char text[32];
    } message = {.name.head = MESSAGE_HEAD(GPUTAP_MSG_NAME, message.name)};

    for (message.name.id = 1; message.name.id <= NAMES; message.name.id++) {
        snprintf(message.text, sizeof message.text, "kernel_%llu", message.name.id);
        message_send(&message.name.head, sizeof message.name + strlen(message.text));
    }
}

static void send_tick(uint32_t flags)
{
    struct {
        struct gputap_message head;
        struct gputap_count counts[NAMES];
    } counts = {.head = ARRAY_HEAD(GPUTAP_MSG_COUNTS, struct gputap_count)};
    struct {
        struct gputap_status status;
        uint64_t counters[GPUTAP_COUNTERS];
    } tick = {.status = {MESSAGE_HEAD(GPUTAP_MSG_STATUS, tick.status), now_ns(), GPUTAP_COLLECTING,
                         .flags = flags | GPUTAP_SIMULATED}};

    message_flush(&batch.head);
    for (uint64_t i = 0; i < NAMES; i++)
        counts.counts[counts.head.count++] = (struct gputap_count){site_of(i), uncounted[i]};
    memset(uncounted, 0, sizeof uncounted);
    message_flush(&counts.head);
    memcpy(tick.counters, counters, sizeof counters);
    tick.status.head.stride = sizeof *counters;
    tick.status.head.count = GPUTAP_COUNTERS;
    message_flush(&tick.status.head);
}

static void send_launch(uint32_t id)
{
    struct gputap_launch launch = {MESSAGE_HEAD(GPUTAP_MSG_LAUNCH, launch), site_of(id), now_ns(),
                                   .weight = 1, .correlation_id = id};
    uint64_t at_ns = clock_ns(CLOCK_REALTIME);

    message_send(&launch.head, sizeof launch);
    uncounted[id % NAMES]++;
    counters[nodes > 1 ? GPUTAP_GRAPH_LAUNCHES : GPUTAP_EAGER_LAUNCHES]++;
    counters[GPUTAP_KERNELS_SENT] += nodes;
    for (uint32_t node = 0; node < nodes; node++) {
        uint32_t name = (nodes > 1 ? node : id) % NAMES + 1;
        uint64_t start_ns = at_ns + random_next(&random_state) % 1000;

        at_ns = start_ns + 100 * name + random_next(&random_state) % 2000;
        batch.kernels[batch.head.count++] = (struct gputap_kernel){
            start_ns, at_ns, name, id, launch.site.graph_id, .stream = 7, .grid = {node + 1, 1, 1}};
        if (batch.head.count == BATCH)
            message_flush(&batch.head);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    nodes = (uint32_t)strtoul(argv[1], NULL, 10);
    batch.head = ARRAY_HEAD(GPUTAP_MSG_KERNELS, struct gputap_kernel);
    STAP_PROBE(gputap, repeat_names); /* a collector expects it */
    while (!gputap_message_semaphore)
        sleep_ns(NS_PER_MS);
    sleep_ns(NS_PER_S); /* until the collector has all its probes in place */
    send_names();
    send_tick(0);

    double rate = strtod(argv[2], NULL);
    uint64_t start_ns = now_ns(), tick_ns = 0, elapsed_ns;
    for (uint32_t id = 1; (elapsed_ns = now_ns() - start_ns) < RUN_NS;) {
        if (elapsed_ns >= tick_ns + TICK_NS) {
            tick_ns = elapsed_ns;
            send_tick(0);
        }
        if ((double)counters[GPUTAP_KERNELS_SENT] < rate * to_seconds(elapsed_ns))
            send_launch(id++);
        else
            sleep_ns(NS_PER_MS);
    }
    send_tick(GPUTAP_EXITING);
    printf("%llu %f\n", (unsigned long long)counters[GPUTAP_KERNELS_SENT], to_seconds(elapsed_ns));
    return 0;
}
