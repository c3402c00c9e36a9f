#include "agent/sources/sites.h"

#include "agent/base/driver.h"
#include "agent/base/state.h"
#include "common/base.h"
#include "common/hash.h"

/* Sites that must always find room: all other graphs, and all other kernels. */
enum {
    LAST_RESORTS = 2
};

/* Finds the site, or adds it while the table has fewer than `limit`. */
static struct site *find_site(struct site_table *table, struct gputap_site key,
                              const struct name *name, uint32_t limit)
{
    for (uint64_t slot = key.id;; slot++) {
        uint16_t *entry = &table->index[slot % COUNT_OF(table->index)];
        if (*entry) {
            if (table->sites[*entry - 1].key.id == key.id)
                return &table->sites[*entry - 1];
            continue;
        }

        uint32_t count = RELAXED(table->count);
        if (count >= limit)
            return NULL;
        table->sites[count].key = key;
        table->sites[count].name = name;
        *entry = (uint16_t)(count + 1);
        atomic_store_explicit(&table->count, count + 1, memory_order_release);
        return &table->sites[count];
    }
}

/* Returns the entry for the handle; `*known` says whether it was there. */
static struct handle *find_handle(struct site_table *table, const void *handle, const void *symbol,
                                  bool *known)
{
    struct handle *set =
        table->handles[hash_mix((uintptr_t)handle, (uintptr_t)symbol) % HANDLE_SETS];
    unsigned epoch = RELAXED(agent.module_epoch);

    *known = true;
    for (int way = 0; way < 2; way++)
        if (set[way].handle == handle && set[way].symbol == symbol && set[way].epoch == epoch)
            return &set[way];
    *known = false;
    set[1] = set[0];
    set[0] = (struct handle){.handle = handle, .symbol = symbol, .epoch = epoch};
    return &set[0];
}

/* Grids within a quarter of an octave are alike, so that dynamic shapes make few sites. */
static uint32_t shape_of(const struct cupti_geometry *geometry)
{
    if (!geometry)
        return 0;

    uint64_t blocks = (uint64_t)geometry->grid[0] * geometry->grid[1] * geometry->grid[2];
    uint32_t threads = geometry->block[0] * geometry->block[1] * geometry->block[2];
    uint32_t octave = 63 - (uint32_t)__builtin_clzll(blocks | 4);

    return threads << 9 | octave << 3 | (uint32_t)(blocks >> (octave - 2));
}

struct site *site_of_kernel(struct site_table *table, const struct launch *launch,
                            char scratch[static GPUTAP_NAME_MAX])
{
    const void *function = launch->handle;
    const struct cupti_geometry *geometry = launch->geometry;
    bool known;
    struct handle *handle = find_handle(table, function, launch->symbol, &known);

    if (!known || !function)
        handle->name = launch->is_from_front ? name_intern(driver_kernel_name(function))
                                             : name_intern_untrusted(launch->symbol, scratch);

    const struct name *name = handle->name;
    struct gputap_site key = {.name = name_id(name), .shape = shape_of(geometry)};
    uint64_t context = (uint64_t)table->previous[0] << 32 | table->previous[1];

    key.id = hash_mix(key.name + key.shape, context + launch->context_id);
    struct site *site = find_site(table, key, name, MAX_FINE_SITES);
    if (site && function && geometry && table->last && table->last->is_fine) {
        struct site *last = table->last;

        last->head.next.function = function;
        last->head.next.site = &site->head;
        last->head.next.is_dependent = launch->is_dependent;
        memcpy(last->head.next.dimensions, geometry, sizeof last->head.next.dimensions);
        last->next.symbol = launch->symbol;
        last->next.context = launch->context_id;
        last->next.epoch = handle->epoch;
    }
    if (site) {
        site->is_fine = true;
        site->previous = table->previous[0];
    } else
        site = find_site(table, (struct gputap_site){.id = key.name, .name = key.name}, name,
                         MAX_SITES - LAST_RESORTS);
    return site ? site : find_site(table, (struct gputap_site){0}, NULL, MAX_SITES);
}

/* CUPTI gives the default streams as NULL, and the front by their own handles. */
static struct site **last_in_stream(struct site_table *table, const void *handle)
{
    uintptr_t stream = handle > DRIVER_PER_THREAD_STREAM ? (uintptr_t)handle : 0;

    return &table->last_in_stream[hash_mix(stream, 0) % COUNT_OF(table->last_in_stream)];
}

/* A shortcut does not look at each site's epoch, so a new one ends all that was foreseen. */
bool sites_allow_shortcut(struct site_table *table)
{
    unsigned epoch = RELAXED(agent.module_epoch);

    for (uint32_t i = 0; table->forecast_epoch != epoch && i < RELAXED(table->count); i++)
        if (table->sites[i].next.epoch != epoch)
            table->sites[i].head.next.site = NULL;
    table->forecast_epoch = epoch;
    return table->last && table->last->head.next.site;
}

void sites_catch_up(struct site_table *table, const struct shortcut *shortcut)
{
    if (table->shortcut_launches == RELAXED(shortcut->launches))
        return;
    table->shortcut_launches = RELAXED(shortcut->launches);
    table->last = *last_in_stream(table, shortcut->stream) = (struct site *)shortcut->last;
    table->previous[1] = table->last->previous;
    table->previous[0] = site_tag(table->last);
}

void site_note_order(struct site_table *table, struct site *site, const struct launch *launch)
{
    struct site **last = last_in_stream(table, launch->stream);
    struct site *ahead = table->has_dependents ? *last : table->last;

    table->has_dependents = true;
    *last = launch->kind == EAGER ? site : NULL;
    if (!launch->is_dependent)
        return;
    SET_RELAXED(site->has_dependency, true);
    if (ahead && !ahead->key.graph_id)
        SET_RELAXED(ahead->has_dependency, true);
}

static struct gputap_site graph_key(uint32_t graph_id)
{
    return (struct gputap_site){.id = hash_mix(graph_id, 0), .graph_id = graph_id};
}

struct site *site_of_graph(struct site_table *table, const void *graph, uint32_t graph_id)
{
    struct site *site = find_site(table, graph_key(graph_id), NULL, MAX_FINE_SITES);
    bool known;

    if (!site)
        site = find_site(table, graph_key(GPUTAP_OTHER_GRAPHS), NULL, MAX_SITES);
    find_handle(table, graph, NULL, &known)->graph = site;
    return site;
}

struct site *site_of_graph_handle(struct site_table *table, const void *graph)
{
    bool known;
    return find_handle(table, graph, NULL, &known)->graph;
}
