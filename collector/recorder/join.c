#include "collector/recorder/join.h"

#include <math.h>

/* Nothing marks a graph launch's last kernel, so it is taken as whole once it has been quiet. */
#define QUIET_FOLLOWED_NS (1 * NS_PER_S) /* if a later launch of its graph has been heard from */
#define QUIET_ALONE_NS (60 * NS_PER_S)   /* if not: it may be in the middle of a long kernel */
#define QUIET_SETTLED_NS (100 * NS_PER_MS)
#define AWAIT_QUEUED_LAUNCH_NS (1 * NS_PER_S)
#define AWAIT_LAUNCH_NS (60 * NS_PER_S)
#define AWAIT_KERNELS_NS (660 * NS_PER_S) /* longer than the agent waits */

enum {
    FIRST_FEW = 1000,
    FARTHEST_EARLIER = 1 << 24,
    MOST_KERNELS = 500000, /* of one launch, so that its record fits a chunk */
    BYTES_PER_KERNEL = 24,
    BYTES_PER_PROCESS = 64 << 20,
    BYTES_IN_ALL = 256 << 20,
};

struct pending {
    LIST_ENTRY(pending) in_bucket;
    TAILQ_ENTRY(pending) in_process;
    struct process *process;
    struct joined_launch launch; /* only its id, until `has_launch` */
    bool has_launch;
    uint64_t gaps_before, heard_ns;
    size_t kernel_count;
    struct bytes kernels; /* as the record will have them, which is a quarter of the size */
    uint64_t first_start_ns, last_end_ns;
    enum gputap_timing timing; /* this and the next are the worst of its kernels' */
    uint32_t shared_error;
};

void join_init(struct join *join, struct dictionary *dictionary)
{
    *join = (struct join){.dictionary = dictionary,
                          .buckets = allocate(JOIN_BUCKETS, sizeof *join->buckets)};
}

void join_free(struct join *join)
{
    free(join->buckets);
}

static struct pending_bucket *bucket_of(const struct join *join, const struct process *process,
                                        uint32_t id)
{
    uint32_t key[] = {process->id, id};
    return &join->buckets[table_hash(key, sizeof key) % JOIN_BUCKETS];
}

static bool is_for(const struct pending *pending, const struct process *process, uint32_t id)
{
    return pending->process == process && pending->launch.correlation_id == id;
}

static struct pending *find(const struct join *join, const struct process *process, uint32_t id)
{
    if (join->latest && is_for(join->latest, process, id))
        return join->latest;

    struct pending *pending = LIST_FIRST(bucket_of(join, process, id));
    while (pending && !is_for(pending, process, id))
        pending = LIST_NEXT(pending, in_bucket);
    return pending;
}

static struct site_state *site_of(const struct join *join, const struct pending *pending)
{
    return table_value(&join->dictionary->sites, pending->launch.site);
}

static void write_sample(struct join *join, const struct pending *pending)
{
    struct writer *writer = join->dictionary->writer;

    writer_number(writer, pending->launch.site);
    writer_number(writer, pending->launch.stack);
    writer_number(writer, pending->launch.time_ns);
    writer_number(writer, (uint64_t)llround(pending->launch.weight * WEIGHT_UNIT));
    writer_bytes(writer, pending->kernels.at, pending->kernels.count);
    writer_number(writer, pending->first_start_ns);
    writer_number(writer, pending->launch.tid);
    writer_number(writer, pending->launch.correlation_id);
    if (pending->timing || pending->shared_error) {
        writer_number(writer, pending->timing);
        writer_number(writer, pending->shared_error);
    }
    writer_finish_record(writer, RECORD_SAMPLE);
}

/* Whether it was launched before the recording began, and so is not missing from it. */
static bool is_earlier(const struct pending *pending)
{
    const struct process *process = pending->process;
    uint32_t distance = process->first_launch - pending->launch.correlation_id;

    return process->had_launches && (!process->launches || distance < FARTHEST_EARLIER);
}

/*
 * Part of a graph launch would pass for a quick one. A short one is believed only if nothing was
 * lost meanwhile, for graphs with conditional nodes do vary. One that events alone timed
 * as a single kernel has no parts.
 */
static void settle(struct join *join, struct pending *pending)
{
    struct process *process = pending->process;
    size_t count = pending->kernel_count, bytes = sizeof *pending + count * BYTES_PER_KERNEL;

    if (!pending->has_launch) {
        process->amounts[is_earlier(pending) ? COUNT_EARLIER : LOST_UNMATCHED] += count;
    } else if (!count) {
        process->launches_without_kernels++;
    } else if (pending->launch.is_graph && (pending->timing != GPUTAP_EVENTS_ONLY || count > 1) &&
               pending->gaps_before != process->gaps &&
               count < site_of(join, pending)->most_kernels) {
        process->amounts[LOST_PARTIAL] += count;
    } else {
        write_sample(join, pending);
        process->amounts[COUNT_STORED] += count;
    }
    join->latest = NULL;
    LIST_REMOVE(pending, in_bucket);
    TAILQ_REMOVE(&process->pendings, pending, in_process);
    process->pending_bytes -= bytes;
    join->bytes -= bytes;
    vec_free(&pending->kernels);
    free(pending);
}

/* A process that is over its share, or adds to a full collector, loses its own oldest entries. */
static void make_room(struct join *join, struct process *process)
{
    while (!TAILQ_EMPTY(&process->pendings) &&
           (process->pending_bytes > BYTES_PER_PROCESS ||
            (join->bytes > BYTES_IN_ALL && process->pending_bytes > BYTES_IN_ALL / 4096))) {
        struct pending *oldest = TAILQ_FIRST(&process->pendings);
        oldest->gaps_before = process->gaps - 1; /* more of it may be on the way */
        settle(join, oldest);
    }
}

static void charge(struct join *join, struct process *process, size_t bytes)
{
    process->pending_bytes += bytes;
    join->bytes += bytes;
}

static struct pending *add(struct join *join, struct process *process, uint32_t id)
{
    struct pending *pending = allocate(1, sizeof *pending);

    pending->process = process;
    pending->launch.correlation_id = id;
    pending->gaps_before = process->gaps;
    LIST_INSERT_HEAD(bucket_of(join, process, id), pending, in_bucket);
    TAILQ_INSERT_TAIL(&process->pendings, pending, in_process);
    charge(join, process, sizeof *pending);
    return pending;
}

static void update(struct join *join, struct pending *pending, uint64_t now)
{
    struct process *process = pending->process;

    pending->heard_ns = now;
    if (pending->has_launch && pending->kernel_count) {
        struct site_state *site = site_of(join, pending);
        site->most_kernels = MAX(site->most_kernels, pending->kernel_count);
        site->last_timed_ns = MAX(site->last_timed_ns, pending->launch.time_ns);
        if (!pending->launch.is_graph)
            settle(join, pending);
    }
    make_room(join, process);
}

void join_launch(struct join *join, struct process *process, const struct joined_launch *launch,
                 uint64_t now)
{
    struct pending *pending = find(join, process, launch->correlation_id);

    if (!process->launches++ || (process->launches < FIRST_FEW &&
                                 (int32_t)(launch->correlation_id - process->first_launch) < 0))
        process->first_launch = launch->correlation_id;
    if (pending && pending->has_launch) { /* the ids have wrapped */
        settle(join, pending);
        pending = NULL;
    }
    pending = pending ?: add(join, process, launch->correlation_id);
    pending->launch = *launch;
    pending->has_launch = true;
    update(join, pending, now);
}

static void add_kernel(struct pending *pending, struct joined_kernel kernel)
{
    struct bytes *list = &pending->kernels;
    uint8_t *at = vec_reserve(list, list->count + 3 * LONGEST_NUMBER);

    if (!pending->kernel_count++)
        pending->first_start_ns = pending->last_end_ns = kernel.start_ns;
    at = encode_number(at + list->count, kernel.variant);
    at = encode_number(at, zigzag((int64_t)(kernel.start_ns - pending->last_end_ns)));
    list->count = (size_t)(encode_number(at, kernel.duration_ns) - list->at);
    pending->last_end_ns = kernel.start_ns + kernel.duration_ns;
    pending->timing = MAX(pending->timing, kernel.timing);
    pending->shared_error = MAX(pending->shared_error, kernel.shared_error);
}

void join_kernel(struct join *join, struct process *process, uint32_t correlation_id,
                 struct joined_kernel kernel, uint64_t now)
{
    struct pending *pending = find(join, process, correlation_id);

    if (!pending && process->is_cut_off)
        return;
    join->latest = pending = pending ?: add(join, process, correlation_id);
    if (pending->kernel_count < MOST_KERNELS) {
        add_kernel(pending, kernel);
        charge(join, process, BYTES_PER_KERNEL);
    } else {
        process->amounts[LOST_OVER_LIMIT]++;
    }
    update(join, pending, now);
}

static uint64_t patience_for(const struct join *join, const struct pending *pending)
{
    if (!pending->has_launch)
        return AWAIT_LAUNCH_NS;
    if (!pending->kernel_count)
        return AWAIT_KERNELS_NS;
    if (pending->timing != GPUTAP_TRACED) /* events time a launch only once all of it has ended */
        return QUIET_FOLLOWED_NS;

    /* Launches of one graph run in order, so this one has ended if a later one has kernels. */
    const struct site_state *site = site_of(join, pending);
    return site->last_timed_ns > pending->launch.time_ns ? QUIET_FOLLOWED_NS : QUIET_ALONE_NS;
}

void join_sweep(struct join *join, struct process *process, uint64_t now)
{
    for (struct pending *pending = TAILQ_FIRST(&process->pendings), *next; pending;
         pending = next) {
        next = TAILQ_NEXT(pending, in_process);
        if (now > pending->heard_ns + patience_for(join, pending))
            settle(join, pending);
    }
}

bool join_holds(const struct join *join, const struct process *process, uint32_t correlation_id)
{
    return find(join, process, correlation_id);
}

/* A launch may still be in its thread's queue when its kernel is sent. The next tick brings it. */
static bool lacks_more(const struct pending *pending, uint64_t now)
{
    if (!pending->has_launch)
        return !is_earlier(pending) && now < pending->heard_ns + AWAIT_QUEUED_LAUNCH_NS;
    return !pending->kernel_count || now < pending->heard_ns + QUIET_SETTLED_NS;
}

bool join_is_waiting(const struct process *process, uint64_t now)
{
    for (const struct pending *pending = TAILQ_FIRST(&process->pendings); pending;
         pending = TAILQ_NEXT(pending, in_process))
        if (lacks_more(pending, now))
            return true;
    return false;
}

void join_close(struct join *join, struct process *process)
{
    /* Unless the agent said goodbye, the rest of a graph launch may still have been on its way. */
    process->gaps += !(process->flags & GPUTAP_EXITING);
    for (struct pending *pending = TAILQ_FIRST(&process->pendings), *next; pending;
         pending = next) {
        next = TAILQ_NEXT(pending, in_process);
        settle(join, pending);
    }
}
