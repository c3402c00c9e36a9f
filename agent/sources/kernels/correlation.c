#include "agent/sources/kernels/correlation.h"

#include "agent/base/state.h"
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

int correlation_init(struct correlation *map, retire_hook *on_retire, void *context)
{
    pthread_mutex_init(&map->lock, NULL);
    map->on_retire = on_retire;
    map->context = context;
    if (pool_init(&map->pool, sizeof(struct admission), MAX_ADMISSIONS))
        return -ENOMEM;
    /* A fixed size, because resizing would start another thread. */
    map->table = cds_lfht_new_flavor(BUCKETS, BUCKETS, BUCKETS, 0, &urcu_bp_flavor, NULL);
    if (!map->table)
        return -ENOMEM;
    return -pthread_atfork(urcu_bp_before_fork, urcu_bp_after_fork_parent,
                           urcu_bp_after_fork_child);
}

struct admission *correlation_add(struct correlation *map, const struct pick *pick)
{
    struct admission *admission = pool_take(&map->pool);

    if (!admission) {
        counter_add(GPUTAP_MAP_FULL, 1);
        return NULL;
    }
    admission->pick = *pick;
    admission->kernels = admission->untimed = 0;
    admission->doubted_ns = 0;
    admission->partition = admission->stream = 0;
    admission->heard_ns = pick->monotonic_ns;
    admission->stage = STAGE_LAUNCHING;
    urcu_bp_read_lock();
    cds_lfht_add(map->table, hash_mix(pick->correlation_id, 0), &admission->node);
    urcu_bp_read_unlock();
    return admission;
}

void correlation_confirm(struct admission *admission, bool launched)
{
    if (launched)
        counter_add(GPUTAP_ADMITTED, 1);
    admission->stage = launched ? STAGE_LAUNCHED : STAGE_CANCELLED;
}

void correlation_lock(struct correlation *map)
{
    pthread_mutex_lock(&map->lock);
    urcu_bp_read_lock();
}

void correlation_unlock(struct correlation *map)
{
    urcu_bp_read_unlock();
    pthread_mutex_unlock(&map->lock);
}

static int matches(struct cds_lfht_node *node, const void *key)
{
    const struct admission *admission = (const struct admission *)node;
    return admission->stage != STAGE_CANCELLED &&
           admission->pick.correlation_id == *(const uint32_t *)key;
}

struct admission *correlation_find(struct correlation *map, uint32_t correlation_id)
{
    struct cds_lfht_iter found;

    cds_lfht_lookup(map->table, hash_mix(correlation_id, 0), matches, &correlation_id, &found);
    return (struct admission *)cds_lfht_iter_get_node(&found);
}

/* `cause` is the counter that the launch goes to if it never had a record. */
static void retire(struct correlation *map, struct admission *admission, enum gputap_counter cause)
{
    if (admission->kernels)
        counter_add(GPUTAP_KERNELS_UNTIMED, admission->untimed);
    else if (admission->stage == STAGE_LAUNCHED)
        counter_add(admission->untimed ? GPUTAP_UNTIMED : cause, 1);
    map->on_retire(map->context, &admission->pick);
    cds_lfht_del(map->table, &admission->node);
    admission->stage = STAGE_UNLINKED;
    admission->next_retired = map->retired;
    map->retired = admission;
    map->retired_count++;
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

static void recycle(struct correlation *map)
{
    correlation_lock(map);
    struct admission *batch = map->retired;
    map->retired = NULL;
    correlation_unlock(map);

    urcu_bp_synchronize_rcu();
    while (batch) {
        struct admission *next = batch->next_retired;
        map->retired_count--;
        pool_give(&map->pool, batch);
        batch = next;
    }
}

static void sweep(struct correlation *map, uint64_t now, enum gputap_counter cause)
{
    bool crowded = map->pool.in_use > MAX_ADMISSIONS / 2;

    correlation_lock(map);
    for (uint32_t i = 0, count = map->pool.touched; i < count; i++) {
        struct admission *admission = pool_item(&map->pool, i);
        int stage = admission->stage;
        if (stage == STAGE_CANCELLED ||
            (stage == STAGE_LAUNCHED && is_over(admission, now, crowded)))
            retire(map, admission, cause);
    }
    correlation_unlock(map);
    if (map->retired_count >= RECYCLE_BATCH)
        recycle(map);
}

void correlation_settle(struct correlation *map,
                        bool (*is_done)(void *context, struct admission *admission), void *context)
{
    correlation_lock(map);
    for (uint32_t i = 0, count = map->pool.touched; i < count; i++) {
        struct admission *admission = pool_item(&map->pool, i);

        if (admission->stage == STAGE_LAUNCHED && is_done(context, admission))
            retire(map, admission, GPUTAP_EXPIRED);
    }
    correlation_unlock(map);
}

void correlation_sweep(struct correlation *map, uint64_t now)
{
    sweep(map, now, GPUTAP_EXPIRED);
}

void correlation_abandon_all(struct correlation *map)
{
    sweep(map, UINT64_MAX, GPUTAP_ABANDONED);
}

uint32_t correlation_size(const struct correlation *map)
{
    return map->pool.in_use - map->retired_count;
}
