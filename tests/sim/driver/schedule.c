/*
 * When work runs. A pending time holds the number of the release that it awaits, and how long after
 * that it comes.
 */
#include "common/hash.h"
#include "tests/sim/driver/gpu.h"

#define PENDING (UINT64_C(1) << 62)
#define POLL_NS (100 * NS_PER_US)

enum {
    DELAY_BITS = 44,
    MOST_RELEASES = 1 << 16,
};

static _Atomic uint64_t released_ns[MOST_RELEASES];
static atomic_bool is_launch_awaited;

/* Under the lock. */
static uint64_t releases, latest_start_ns;
static bool is_release_awaited;

/* Read once: with a reading for each record, operations that follow each other would overlap. */
static uint64_t wall_clock_offset;

__attribute__((constructor)) static void read_wall_clock_offset(void)
{
    wall_clock_offset = clock_ns(CLOCK_REALTIME) - now_ns();
}

uint64_t sim_wall_time(uint64_t time)
{
    return sim_is_pending(time) ? time : time + wall_clock_offset;
}

uint64_t sim_settle(uint64_t time)
{
    uint64_t release = sim_is_pending(time) ? released_ns[(time - PENDING) >> DELAY_BITS] : 0;

    return release ? release + time % (UINT64_C(1) << DELAY_BITS) : time;
}

void wait_until(uint64_t time)
{
    while (sim_is_pending(sim_settle(time)))
        sleep_ns(POLL_NS);

    uint64_t end = sim_settle(time), now = now_ns();
    if (end > now)
        sleep_ns(end - now);
}

static void raise_to(_Atomic uint64_t *latest, uint64_t time)
{
    uint64_t old = PEEK(*latest);

    while (old < time && !atomic_compare_exchange_weak(latest, &old, time))
        ;
}

void horizon_extend(struct horizon *horizon, uint64_t time)
{
    if (sim_is_pending(time)) {
        uint64_t earlier = sim_settle(horizon->pending);

        if (!sim_is_pending(earlier))
            raise_to(&horizon->known_ns, earlier);
    }
    raise_to(sim_is_pending(time) ? &horizon->pending : &horizon->known_ns, time);
}

uint64_t horizon_time(const struct horizon *horizon)
{
    uint64_t known = horizon->known_ns, other = sim_settle(horizon->pending);

    return MAX(known, other);
}

uint64_t schedule(struct sim_stream *stream, uint64_t earliest, uint64_t duration)
{
    struct context *context = sim_context((int)stream->device);
    uint64_t old = PEEK(stream->busy_until_ns), end;

    do {
        uint64_t idle = sim_settle(old);
        end = MAX(idle, earliest) + duration;
    } while (!atomic_compare_exchange_weak(&stream->busy_until_ns, &old, end));
    horizon_extend(&context->work, end);
    return end;
}

uint64_t schedule_wait(struct sim_stream *stream, uint64_t start, enum sim_ending ending)
{
    driver_lock();
    if (releases == MOST_RELEASES)
        harm("the simulator has no room for more waiting kernels");
    start = sim_settle(start);
    if (!sim_is_pending(start))
        latest_start_ns = MAX(latest_start_ns, start);
    is_release_awaited = true;

    uint64_t end = schedule(stream, PENDING + (releases << DELAY_BITS), 0);
    if (ending == SIM_ENDS_AT_NEXT_LAUNCH)
        is_launch_awaited = true;
    driver_unlock();
    return end;
}

void sim_release(void)
{
    driver_lock();

    uint64_t now = now_ns();
    if (is_release_awaited)
        released_ns[releases++] = MAX(now, latest_start_ns + NS_PER_US);
    is_release_awaited = false;
    is_launch_awaited = false;
    driver_unlock();
}

void schedule_note_launch(void)
{
    if (PEEK(is_launch_awaited))
        sim_release();
}

double stream_noise(struct sim_stream *stream)
{
    uint64_t random = PEEK(stream->random);
    double noise = 2 * random_unit(&random) - 1;

    POKE(stream->random, random);
    return noise;
}
