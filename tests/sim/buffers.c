#include "tests/sim/buffers.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base.h"
#include "common/hash.h"
#include "tests/sim/driver.h"

#define DELIVERY_PERIOD_NS (7 * NS_PER_MS)
#define WRITING_NS (3 * NS_PER_S) /* how long a half-written record's thread may go on writing */

enum {
    UNKNOWN_KIND = 4242
};

struct buffer {
    struct buffer *next;
    cupti_buffer_done *give_back;
    __u8 *bytes;
    size_t size, used;
    pthread_t owner;
    bool full, has_pending_times, is_half_written;
    uint64_t done_ns; /* when its last kernel ends */
};

static cupti_buffer_request *_Atomic request_buffer;
static cupti_buffer_done *_Atomic return_buffer;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t delivery_lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *buffers; /* newest first */
static _Atomic size_t dropped;
static uint64_t record_count;
static bool is_shared; /* between threads */

static struct half_written {
    const __u8 *buffer;
    uint64_t since_ns;
} half_written[16];
static size_t half_written_count;

static pthread_t deliverer;
static _Atomic pid_t deliverers_process; /* 0 while there is no such thread */

/* Settings: faults to show. */
static uint64_t stuck_record, half_written_record, half_written_buffers, drop_every;
static bool unknown_kinds;

static struct cupti_kernel *record_at(const struct buffer *buffer, size_t offset)
{
    return (struct cupti_kernel *)(buffer->bytes + offset);
}

static struct buffer *own_buffer(void)
{
    struct buffer *buffer = buffers;
    size_t max_records;

    while (buffer && !is_shared && !pthread_equal(buffer->owner, pthread_self()))
        buffer = buffer->next;
    if (buffer && !buffer->full)
        return buffer;
    buffer = calloc(1, sizeof *buffer);
    if (buffer)
        request_buffer(&buffer->bytes, &buffer->size, &max_records);
    if (!buffer || !buffer->bytes) {
        free(buffer);
        return NULL;
    }
    for (size_t i = 0; i < half_written_count; i++)
        if (buffer->bytes == half_written[i].buffer &&
            now_ns() - half_written[i].since_ns < WRITING_NS)
            abort();
    buffer->give_back = return_buffer;
    buffer->owner = pthread_self();
    buffer->next = buffers;
    buffers = buffer;
    return buffer;
}

static void append(const union sim_record *record, uint64_t done_ns)
{
    struct buffer *buffer = own_buffer();

    if (!buffer) {
        dropped++;
        return;
    }
    memcpy(buffer->bytes + buffer->used, record, sizeof *record);
    if (half_written_record && record_count >= half_written_record && !buffer->is_half_written &&
        half_written_count < MIN(half_written_buffers, COUNT_OF(half_written))) {
        record_at(buffer, buffer->used)->kind |= SIM_HALF_WRITTEN;
        buffer->is_half_written = true;
        half_written[half_written_count++] = (struct half_written){buffer->bytes, now_ns()};
    }
    buffer->used += SIM_RECORD_BYTES;
    buffer->full = buffer->used + SIM_RECORD_BYTES > buffer->size;
    buffer->has_pending_times |= sim_is_pending(done_ns);
    buffer->done_ns = sim_settle(buffer->done_ns);
    buffer->done_ns = MAX(buffer->done_ns, done_ns);
}

static void add_record(const union sim_record *record, uint64_t done_ns)
{
    union sim_record other = *record;

    pthread_mutex_lock(&lock);
    record_count++;
    if (drop_every && record_count % drop_every == 0) {
        dropped++;
    } else if (record_count == stuck_record) {
        other.kernel.end = UINT64_MAX;
        append(&other, UINT64_MAX);
    } else {
        append(record, done_ns);
    }
    if (unknown_kinds) {
        memset(&other, 0xab, sizeof other);
        other.kernel.kind = UNKNOWN_KIND;
        other.kernel.correlation_id = record->kernel.correlation_id;
        append(&other, done_ns);
    }
    pthread_mutex_unlock(&lock);
}

static void overwrite(uint32_t correlation_id, uint64_t end)
{
    pthread_mutex_lock(&lock);
    for (struct buffer *buffer = buffers; buffer; buffer = buffer->next)
        for (size_t offset = 0; offset < buffer->used; offset += SIM_RECORD_BYTES)
            if (record_at(buffer, offset)->kind == CUPTI_KIND_CONCURRENT_KERNEL &&
                record_at(buffer, offset)->correlation_id == correlation_id) {
                record_at(buffer, offset)->end = end;
                buffer->has_pending_times |= sim_is_pending(end);
            }
    pthread_mutex_unlock(&lock);
}

static __u64 settled(uint64_t time)
{
    return sim_is_pending(time) ? sim_wall_time(sim_settle(time)) : time;
}

static void settle_times(const struct buffer *buffer)
{
    for (size_t offset = 0; offset < buffer->used; offset += SIM_RECORD_BYTES) {
        struct cupti_kernel *record = record_at(buffer, offset);

        if (record->kind != CUPTI_KIND_STREAM) {
            record->start = settled(record->start);
            record->end = settled(record->end);
        }
    }
}

static void erase_unfinished_times(const struct buffer *buffer)
{
    uint64_t now = clock_ns(CLOCK_REALTIME);

    for (size_t offset = 0; offset < buffer->used; offset += SIM_RECORD_BYTES)
        if (record_at(buffer, offset)->kind != CUPTI_KIND_STREAM &&
            record_at(buffer, offset)->end > now)
            record_at(buffer, offset)->start = record_at(buffer, offset)->end = 0;
}

static void deliver(bool only_full, bool forced)
{
    static uint64_t random;
    struct buffer *ready = NULL, **last = &ready;
    uint64_t now = now_ns();

    pthread_mutex_lock(&delivery_lock);
    pthread_mutex_lock(&lock);
    for (struct buffer **link = &buffers, *buffer; (buffer = *link);) {
        bool is_late = only_full && (!buffer->full || random_next(&random) % 2);
        buffer->full |= !only_full; /* a flush closes even the buffers that it cannot return */
        buffer->done_ns = sim_settle(buffer->done_ns);
        if (!forced && (buffer->done_ns > now || is_late)) {
            link = &buffer->next;
            continue;
        }
        *link = buffer->next;
        buffer->next = NULL;
        *last = buffer;
        last = &buffer->next;
    }
    pthread_mutex_unlock(&lock);

    while (ready) {
        struct buffer *buffer = ready;
        ready = buffer->next;
        if (buffer->has_pending_times)
            settle_times(buffer);
        if (buffer->done_ns > now)
            erase_unfinished_times(buffer);
        buffer->give_back(NULL, 0, buffer->bytes, buffer->size, buffer->used);
        free(buffer);
    }
    pthread_mutex_unlock(&delivery_lock);
}

static void *deliver_full_buffers(void *unused)
{
    while (deliverers_process) {
        sleep_ns(DELIVERY_PERIOD_NS);
        deliver(true, false);
    }
    return unused;
}

static void lock_for_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void prepare(void)
{
    stuck_record = sim_setting("SIM_STUCK_RECORD", 0);
    half_written_record = sim_setting("SIM_HALF_WRITTEN_RECORD", 0);
    half_written_buffers = sim_setting("SIM_HALF_WRITTEN_BUFFERS", 1);
    drop_every = sim_setting("SIM_DROP_EVERY", 0);
    unknown_kinds = sim_setting("SIM_UNKNOWN_KINDS", 0);
    pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork);
}

void buffers_start(cupti_buffer_request *request, cupti_buffer_done *done)
{
    request_buffer = request;
    return_buffer = done;
    sim_hooks.record = add_record;
    sim_hooks.overwrite = overwrite;
    if (!atomic_exchange(&deliverers_process, getpid()) &&
        pthread_create(&deliverer, NULL, deliver_full_buffers, NULL))
        deliverers_process = 0;
}

void buffers_stop_thread(void)
{
    if (atomic_exchange(&deliverers_process, 0) == getpid())
        pthread_join(deliverer, NULL);
}

void buffers_end(void)
{
    sim_hooks.record = NULL;
    sim_hooks.overwrite = NULL;
    deliver(false, true);
    is_shared = false;
    dropped = 0;
}

void buffers_share(bool shared)
{
    is_shared = shared;
}

void buffers_flush(bool forced)
{
    deliver(false, forced);
}

size_t buffers_take_dropped(void)
{
    return atomic_exchange(&dropped, 0);
}
