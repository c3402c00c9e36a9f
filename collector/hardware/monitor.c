#include "collector/hardware/monitor.h"

#include <sys/socket.h>

#include "collector/hardware/nvml.h"
#include "collector/util/vec.h"

#define PERIOD_NS (500 * NS_PER_MS)
#define PATIENCE_NS (5 * NS_PER_S)
#define WATCH_NS (5 * NS_PER_S)
#define RESTART_NS (60 * NS_PER_S)
#define DRIVER_AS_MOUNT UINT64_MAX /* what a helper that cannot be killed is stuck on */

enum {
    MOST_GPUS = 256
};

static struct {
    struct helper helper;
    VEC(struct watched_gpu) gpus;
    uint64_t serial;
    uint64_t heard_ns; /* or when the helper was given work after having none */
    size_t questions;  /* that it has yet to answer */
    uint64_t restart_ns;
    char problem[PROBLEM_BYTES]; /* why there is no helper */
} monitor;

static struct watched_gpu *find(const struct gpu_key *key)
{
    vec_each (gpu, &monitor.gpus)
        if (memcmp(&gpu->reading.key, key, sizeof *key) == 0)
            return gpu;
    return NULL;
}

const struct watched_gpu *monitor_watch(struct gpu_key key)
{
    struct watched_gpu *gpu = find(&key);

    /* The machine's own NVML has nothing to say of a simulated GPU. */
    if (!gpu && monitor.gpus.count < MOST_GPUS &&
        (!key.is_simulated || secure_getenv("GPUTAP_NVML_PATH"))) {
        vec_push(&monitor.gpus, (struct watched_gpu){.reading.key = key});
        gpu = &monitor.gpus.at[monitor.gpus.count - 1];
    }
    if (gpu)
        gpu->watched_ns = now_ns();
    return gpu;
}

const struct watched_gpu *monitor_gpu(size_t index)
{
    return index < monitor.gpus.count ? &monitor.gpus.at[index] : NULL;
}

static void stop_helper(void)
{
    helper_kill(&monitor.helper, DRIVER_AS_MOUNT);
    monitor.questions = 0;
    vec_each (gpu, &monitor.gpus)
        gpu->awaits_answer = false;
}

void monitor_stop(void)
{
    stop_helper();
    vec_free(&monitor.gpus);
}

static void start_helper(uint64_t now)
{
    int error = helper_is_stuck_on(DRIVER_AS_MOUNT)
                    ? -EBUSY
                    : vendor_helper_start(&monitor.helper, NVML_HELPER);

    *monitor.problem = '\0';
    if (!error)
        return;
    set_problem(monitor.problem, "the reader of NVML cannot start: %s", strerror(-error));
    monitor.restart_ns = now + RESTART_NS;
}

static void take_answers(uint64_t now)
{
    struct gpu_reading reading;

    while (monitor.questions) {
        ssize_t size =
            packet_receive(monitor.helper.socket, &reading, sizeof reading, NULL, MSG_DONTWAIT);
        if (size == -EAGAIN)
            return;
        if (size != sizeof reading) {
            stop_helper();
            set_problem(monitor.problem, "NVML has crashed");
            monitor.restart_ns = now + RESTART_NS;
            return;
        }
        monitor.questions--;
        monitor.heard_ns = now;

        struct watched_gpu *gpu = find(&reading.key);
        if (gpu)
            *gpu = (struct watched_gpu){reading, ++monitor.serial, gpu->watched_ns, gpu->asked_ns,
                                        false};
    }
}

static void give_up_on(struct watched_gpu *gpu, const char *problem)
{
    if (strcmp(gpu->reading.problem, problem) == 0)
        return;
    reading_init(&gpu->reading, gpu->reading.key);
    set_problem(gpu->reading.problem, "%s", problem);
    gpu->serial = ++monitor.serial;
}

/* If the helper has died, the question counts as asked, so that take_answers finds out. */
static void ask(struct watched_gpu *gpu, uint64_t now)
{
    const struct gpu_key *key = &gpu->reading.key;

    if (packet_send(monitor.helper.socket, key, sizeof *key, -1, MSG_DONTWAIT) == -EAGAIN)
        return;
    if (!monitor.questions++)
        monitor.heard_ns = now;
    gpu->asked_ns = now;
    gpu->awaits_answer = true;
}

static void forget_the_unwatched(uint64_t now)
{
    for (size_t i = monitor.gpus.count; i--;)
        if (now > monitor.gpus.at[i].watched_ns + WATCH_NS)
            monitor.gpus.at[i] = monitor.gpus.at[--monitor.gpus.count];
}

void monitor_poll(void)
{
    uint64_t now = now_ns();

    forget_the_unwatched(now);
    if (!monitor.gpus.count) {
        stop_helper();
        return;
    }
    if (!monitor.helper.pid && now >= monitor.restart_ns)
        start_helper(now);
    take_answers(now);
    vec_each (gpu, &monitor.gpus) {
        if (!monitor.helper.pid)
            give_up_on(gpu, monitor.problem);
        else if (monitor.questions && now > monitor.heard_ns + PATIENCE_NS)
            give_up_on(gpu, "NVML has stopped answering");
        else if (!gpu->awaits_answer && now >= gpu->asked_ns + PERIOD_NS)
            ask(gpu, now);
    }
}
