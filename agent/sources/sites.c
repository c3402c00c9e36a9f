#include "agent/sources/sites.h"

#include "agent/base/driver.h"
#include "agent/base/graph_shapes.h"
#include "agent/base/state.h"
#include "agent/output/ledger.h"
#include "common/base.h"
#include "common/hash.h"
#include "common/ledger.h"

_Static_assert(sizeof(struct site) == LEDGER_SITE_BYTES && (int)MAX_SITES == LEDGER_SITES &&
                   offsetof(struct site, head.launches) == LEDGER_LAUNCHES_AT &&
                   offsetof(struct site, launches_sent) == LEDGER_SENT_AT &&
                   offsetof(struct site, key) == LEDGER_KEY_AT,
               "the collector reads sites from the ledger");

/* Sites that must always find room: all other graphs, and all other kernels. */
enum {
    LAST_RESORTS = 2
};

/* The site's entry in the index, or the empty one where it would go. */
static uint16_t *entry_of(struct site_table *table, uint64_t id)
{
    for (uint64_t slot = id;; slot++) {
        uint16_t *entry = &table->index[slot % COUNT_OF(table->index)];

        if (!*entry || table->sites[*entry - 1].key.id == id)
            return entry;
    }
}

static void free_site(struct site_table *table, struct site *site)
{
    table->graphs -= site->key.graph_id != 0;
    table->free[table->free_count++] = (uint16_t)(site - table->sites);
    site->is_free = true;
    site->is_fine = false;
    site->is_dependent = false;
    site->has_dependency = false;
    site->picks = 0;
    site->visit = 0;
    site->head.need = site->graph_ns = 0;
    site->stack_collection = 0;
    site->earlier_launches = site->head.launches;
}

/* Frees the retired sites, and forgets every hint that could lead to one. */
RARE static void sweep(struct site_table *table)
{
    memset(table->index, 0, sizeof table->index);
    for (uint32_t i = 0; i < table->count; i++) {
        struct site *site = &table->sites[i];

        memset(site->head.successors, 0, sizeof site->head.successors);
        if (!site->is_free && site->retired_at == site->head.launches + 1)
            free_site(table, site);
        if (!site->is_free)
            *entry_of(table, site->key.id) = (uint16_t)(i + 1);
    }
    for (size_t set = 0; set < HANDLE_SETS; set++)
        table->handles[set][0].graph = table->handles[set][1].graph = NULL;
    memset(table->last_in_stream, 0, sizeof table->last_in_stream);
    table->last = NULL;
}

/* For one more site, and then still for the last resorts. */
static bool has_pages(struct site_table *table)
{
    size_t taken = (size_t)(table->later_steps + 1) * LEDGER_STEP_BYTES;

    if (table->free_count || table->sites == table->private_sites ||
        (table->count + 1 + LAST_RESORTS) * sizeof(struct site) <= taken)
        return true;
    if (!ledger_take_pages((char *)table->sites + taken, LEDGER_STEP_BYTES))
        return false;
    table->later_steps++;
    return true;
}

/* Finds the site, or adds it while fewer than `limit` are in use. */
static struct site *find_site(struct site_table *table, struct gputap_site key,
                              const struct name *name, uint32_t limit)
{
    if (RELAXED(table->has_retired_sites) && atomic_exchange(&table->has_retired_sites, false))
        sweep(table);

    uint16_t *entry = entry_of(table, key.id);
    if (*entry || sites_in_use(table) >= limit)
        return *entry ? &table->sites[*entry - 1] : NULL;
    if (!table->sites)
        table->sites = ledger_take_region() ?: table->private_sites;
    if (limit < MAX_SITES && !has_pages(table))
        return NULL;

    uint32_t number = table->free_count ? table->free[--table->free_count] : table->count++;
    struct site *site = &table->sites[number];
    site->key = key;
    site->name = name;
    site->is_free = false;
    site->head.is_watched = true;
    site->retired_at = 0;
    table->graphs += key.graph_id != 0;
    *entry = (uint16_t)(number + 1);
    return site;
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

static const struct name *name_of_launch(const struct launch *launch,
                                         char scratch[static GPUTAP_NAME_MAX])
{
    const char *from_driver = launch->is_from_front || RELAXED(agent.has_unloaded_code)
                                  ? driver_kernel_name(launch->handle)
                                  : NULL;

    return from_driver || launch->is_from_front ? name_intern(from_driver)
                                                : name_intern_untrusted(launch->symbol, scratch);
}

static void add_successor(struct site *last, struct site *site, const struct launch *launch,
                          unsigned epoch)
{
    struct site_head **successors = last->head.successors;

    site->head.function = launch->handle;
    site->head.is_dependent = launch->is_dependent;
    memcpy(site->head.dimensions, launch->geometry, sizeof site->head.dimensions);
    site->seen.symbol = launch->symbol;
    site->seen.context = launch->context_id;
    site->seen.epoch = epoch;
    if (successors[0] != &site->head) {
        successors[1] = successors[0];
        successors[0] = &site->head;
    }
}

struct site *site_of_kernel(struct site_table *table, const struct launch *launch,
                            char scratch[static GPUTAP_NAME_MAX])
{
    const void *function = launch->handle;
    const struct cupti_geometry *geometry = launch->geometry;
    bool known;
    struct handle *handle = find_handle(table, function, launch->symbol, &known);

    if (!known || !function)
        handle->name = name_of_launch(launch, scratch);

    const struct name *name = handle->name;
    struct gputap_site key = {.name = name_id(name), .shape = shape_of(geometry)};
    uint64_t context = (uint64_t)table->previous[0] << 32 | table->previous[1];

    key.id = hash_mix(key.name + key.shape, context + launch->context_id);
    struct site *site = find_site(table, key, name, MAX_FINE_SITES);
    if (site && function && geometry && table->last && table->last->is_fine)
        add_successor(table->last, site, launch, handle->epoch);
    if (site) {
        site->is_fine = true;
        site->previous = table->previous[0];
    } else
        site = find_site(table, (struct gputap_site){.id = key.name, .name = key.name}, name,
                         MAX_SITES - LAST_RESORTS - GRAPH_ROOM);
    return site ? site : find_site(table, (struct gputap_site){0}, NULL, MAX_SITES);
}

/* CUPTI gives the default streams as NULL, and the front by their own handles. */
static struct site **last_in_stream(struct site_table *table, const void *handle)
{
    const void *stream = handle > DRIVER_PER_THREAD_STREAM ? handle : NULL;
    struct last_launch *tails = table->last_in_stream;
    size_t at = 0;

    while (at < COUNT_OF(table->last_in_stream) - 1 && tails[at].stream != stream)
        at++;

    struct last_launch found = {stream, tails[at].stream == stream ? tails[at].site : NULL};
    memmove(tails + 1, tails, at * sizeof *tails);
    tails[0] = found;
    return &tails[0].site;
}

/* A shortcut does not look at each site's epoch, so a new one ends all that was foreseen. */
bool sites_allow_shortcut(struct site_table *table)
{
    unsigned epoch = RELAXED(agent.module_epoch);

    for (uint32_t i = 0; table->forecast_epoch != epoch && i < RELAXED(table->count); i++)
        if (table->sites[i].seen.epoch != epoch)
            table->sites[i].head.function = NULL;
    table->forecast_epoch = epoch;
    return table->last && table->last->head.successors[0];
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
    SET_RELAXED(site->is_dependent, true);
    SET_RELAXED(site->has_dependency, true);
    if (ahead && !ahead->key.graph_id)
        SET_RELAXED(ahead->has_dependency, true);
}

static struct gputap_site graph_key(uint32_t graph_id, uint32_t shape)
{
    return (struct gputap_site){.id = hash_mix(graph_id, 0), .shape = shape, .graph_id = graph_id};
}

struct site *site_of_graph(struct site_table *table, const void *graph, uint32_t graph_id)
{
    struct site *site =
        find_site(table, graph_key(graph_id, graph_shape_of(graph)), NULL,
                  table->graphs < GRAPH_ROOM ? MAX_SITES - LAST_RESORTS : MAX_FINE_SITES);
    bool known;

    if (!site)
        site = find_site(table, graph_key(GPUTAP_OTHER_GRAPHS, 0), NULL, MAX_SITES);
    find_handle(table, graph, NULL, &known)->graph = site;
    return site;
}

struct site *site_of_graph_handle(struct site_table *table, const void *graph)
{
    bool known;
    return find_handle(table, graph, NULL, &known)->graph;
}
