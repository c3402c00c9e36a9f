#include "agent/correlation.h"

#include <pthread.h>

#include "agent/memory.h"
#include "agent/state.h"
#include "common/base.h"
#include "common/hash.h"

enum stage {
    STAGE_UNLINKED,
    STAGE_LAUNCHING, /* the launching thread still holds it */
    STAGE_LAUNCHED,
    STAGE_CANCELLED,
};

enum {
    BUCKETS = 1 << 13,
    RECYCLE_BATCH = 256 /* a grace period interrupts the program's threads, so wait for few */
};

/* Long, so that a long kernel is kept as surely as a short one. Short when room is scarce. */
#define AWAIT_NS (600 * NS_PER_S)
#define AWAIT_CROWDED_NS (5 * NS_PER_S)
#define GRAPH_QUIET_NS (60 * NS_PER_S)
#define GRAPH_QUIET_CROWDED_NS (1 * NS_PER_S)

static struct cds_lfht *map;
static struct pool pool;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct admission *retired;
static _Atomic uint32_t retired_count;
static void (*retire_hook)(const struct admission *admission);

int correlation_init(void (*on_retire)(const struct admission *admission))
{
    retire_hook = on_retire;
    if (pool_init(&pool, sizeof(struct admission), MAX_ADMISSIONS))
        return -ENOMEM;
    /* A fixed size, because resizing would start another thread. */
    map = cds_lfht_new_flavor(BUCKETS, BUCKETS, BUCKETS, 0, &urcu_bp_flavor, NULL);
    if (!map)
        return -ENOMEM;
    return -pthread_atfork(urcu_bp_before_fork, urcu_bp_after_fork_parent,
                           urcu_bp_after_fork_child);
}

struct admission *correlation_add(const struct pick *pick)
{
    struct admission *admission = pool_take(&pool);

    if (!admission) {
        counter_add(GPUTAP_MAP_FULL, 1);
        return NULL;
    }
    admission->pick = *pick;
    admission->kernels = admission->untimed = 0;
    admission->heard_ns = pick->monotonic_ns;
    admission->stage = STAGE_LAUNCHING;
    urcu_bp_read_lock();
    cds_lfht_add(map, hash_mix(pick->correlation_id, 0), &admission->node);
    urcu_bp_read_unlock();
    return admission;
}

void correlation_confirm(struct admission *admission, bool launched)
{
    if (launched)
        counter_add(GPUTAP_ADMITTED, 1);
    admission->stage = launched ? STAGE_LAUNCHED : STAGE_CANCELLED;
}

void correlation_lock(void)
{
    pthread_mutex_lock(&lock);
    urcu_bp_read_lock();
}

void correlation_unlock(void)
{
    urcu_bp_read_unlock();
    pthread_mutex_unlock(&lock);
}

static int matches(struct cds_lfht_node *node, const void *key)
{
    const struct admission *admission = (const struct admission *)node;
    return admission->stage != STAGE_CANCELLED &&
           admission->pick.correlation_id == *(const uint32_t *)key;
}

struct admission *correlation_find(uint32_t correlation_id)
{
    struct cds_lfht_iter found;

    cds_lfht_lookup(map, hash_mix(correlation_id, 0), matches, &correlation_id, &found);
    return (struct admission *)cds_lfht_iter_get_node(&found);
}

/* `cause` is where the launch is booked if it never had a record. */
static void retire(struct admission *admission, enum gputap_counter cause)
{
    if (admission->kernels)
        counter_add(GPUTAP_KERNELS_UNTIMED, admission->untimed);
    else if (admission->stage == STAGE_LAUNCHED)
        counter_add(admission->untimed ? GPUTAP_UNTIMED : cause, 1);
    retire_hook(admission);
    cds_lfht_del(map, &admission->node);
    admission->stage = STAGE_UNLINKED;
    admission->next_retired = retired;
    retired = admission;
    retired_count++;
}

void correlation_note_record(struct admission *admission, bool timed, uint64_t now)
{
    admission->heard_ns = now;
    if (!timed)
        admission->untimed++;
    else if (admission->kernels++ == 0)
        counter_add(GPUTAP_DELIVERED, 1);
}

static bool is_over(const struct admission *admission, uint64_t now, bool crowded)
{
    uint64_t patience = crowded ? AWAIT_CROWDED_NS : AWAIT_NS;

    if (admission->kernels || admission->untimed) {
        if (!admission->pick.graph)
            return true;
        patience = crowded ? GRAPH_QUIET_CROWDED_NS : GRAPH_QUIET_NS;
    }
    return now > admission->heard_ns + patience;
}

static void recycle(void)
{
    correlation_lock();
    struct admission *batch = retired;
    retired = NULL;
    correlation_unlock();

    urcu_bp_synchronize_rcu();
    while (batch) {
        struct admission *next = batch->next_retired;
        retired_count--;
        pool_give(&pool, batch);
        batch = next;
    }
}

static void sweep(uint64_t now, enum gputap_counter cause)
{
    bool crowded = pool.in_use > MAX_ADMISSIONS / 2;

    correlation_lock();
    for (uint32_t i = 0, count = pool.touched; i < count; i++) {
        struct admission *admission = pool_item(&pool, i);
        int stage = admission->stage;
        if (stage == STAGE_CANCELLED ||
            (stage == STAGE_LAUNCHED && is_over(admission, now, crowded)))
            retire(admission, cause);
    }
    correlation_unlock();
    if (retired_count >= RECYCLE_BATCH)
        recycle();
}

void correlation_sweep(uint64_t now)
{
    sweep(now, GPUTAP_EXPIRED);
}

void correlation_abandon_all(void)
{
    sweep(UINT64_MAX, GPUTAP_ABANDONED);
}

uint32_t correlation_size(void)
{
    return pool.in_use - retired_count;
}
