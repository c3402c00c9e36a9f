#include "agent/sources/pc/cubins.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "agent/base/options.h"
#include "agent/base/problems.h"
#include "agent/output/probes.h"
#include "common/hash.h"

enum {
    MOST_BYTES = 512 << 20,
    LARGEST = 256 << 20, /* that Parca's collector reads */
};

static struct cubin *find(struct cubins *cubins, __u64 crc)
{
    for (struct cubin *cubin = cubins->at; cubin < cubins->at + cubins->slots_used; cubin++)
        if (cubin->bytes && cubin->crc == crc)
            return cubin;
    return NULL;
}

/* False for code that is not kept: without lines, only Parca has a use for it. */
static bool identify(struct cupti_session *session, const struct cupti_module *module,
                     struct cubin *cubin)
{
    static const char section[] = ".debug_line";

    if (!module || !module->cubin || !module->size || module->size > LARGEST)
        return false;

    cubin->size = module->size;
    cubin->has_lines = memmem(module->cubin, module->size, section, sizeof section);
    return (cubin->has_lines || options.pc_rate) && cupti_cubin_crc(session, module, &cubin->crc);
}

static bool keep(struct cubins *cubins, struct cubin cubin, const void *bytes)
{
    size_t slot = 0;

    while (slot < cubins->slots_used && cubins->at[slot].bytes)
        slot++;
    if (slot == MOST_CUBINS || cubins->bytes_held + cubin.size > MOST_BYTES ||
        !(cubin.bytes = malloc(cubin.size)))
        return false;
    memcpy(cubin.bytes, bytes, cubin.size);
    cubins->at[slot] = cubin;
    cubins->slots_used = MAX(cubins->slots_used, slot + 1);
    cubins->bytes_held += cubin.size;
    return true;
}

void cubins_add(struct cubins *cubins, struct cupti_session *session,
                const struct cupti_module *module)
{
    struct cubin cubin = {.modules = 1}, *known;

    if (!identify(session, module, &cubin))
        return;
    pthread_mutex_lock(&cubins->lock);
    if ((known = find(cubins, cubin.crc)))
        known->modules++;

    bool is_kept = known || keep(cubins, cubin, module->cubin);
    pthread_mutex_unlock(&cubins->lock);
    if (!is_kept && !atomic_exchange(&cubins->has_warned, true))
        problem_report(ENOMEM, "pc_sampling",
                       "no room for more GPU code; PC samples in the rest get no source lines");
}

void cubins_remove(struct cubins *cubins, struct cupti_session *session,
                   const struct cupti_module *module)
{
    struct cubin cubin = {0}, *known;

    if (!identify(session, module, &cubin))
        return;
    pthread_mutex_lock(&cubins->lock);
    if ((known = find(cubins, cubin.crc)) && known->modules)
        known->modules--;
    pthread_mutex_unlock(&cubins->lock);
}

void cubins_remove_all(struct cubins *cubins)
{
    if (!cubins->slots_used)
        return;
    for (size_t slot = 0; slot < cubins->slots_used; slot++)
        cubins->at[slot].modules = 0;
    cubins_announce(cubins, false);
}

static struct source_line look_up(struct cubins *cubins, struct cupti_session *session,
                                  const struct cupti_pc *pc, __u64 offset)
{
    struct source_line source = {0};
    char path[PATH_MAX];

    pthread_mutex_lock(&cubins->lock);
    const struct cubin *cubin = find(cubins, pc->cubin_crc);
    pthread_mutex_unlock(&cubins->lock);
    if (!cubin || !cubin->has_lines)
        return source;

    struct cupti_module module = {.size = cubin->size, .cubin = cubin->bytes};
    source.line = cupti_source_line(session, &module, pc->function, offset, path, sizeof path);
    source.file = source.line ? name_intern(path) : NULL;
    return source;
}

struct source_line cubins_source_of(struct cubins *cubins, struct cupti_session *session,
                                    const struct cupti_pc *pc, __u64 offset)
{
    uint64_t key = hash_mix(pc->cubin_crc, (uint64_t)pc->function_index << 32 ^ offset);
    size_t slot = key % REMEMBERED_LINES;

    if (cubins->remembered[slot].key != key) {
        cubins->remembered[slot].key = key;
        cubins->remembered[slot].source = look_up(cubins, session, pc, offset);
    }
    return cubins->remembered[slot].source;
}

void cubins_announce(struct cubins *cubins, bool again)
{
    pthread_mutex_lock(&cubins->lock);
    for (struct cubin *cubin = cubins->at; cubin < cubins->at + cubins->slots_used; cubin++) {
        if (!cubin->bytes)
            continue;
        if (!cubin->modules) {
            probe_cubin_unloaded(cubin->crc);
            free(cubin->bytes);
            cubins->bytes_held -= cubin->size;
            cubin->bytes = NULL;
        } else if (again || !cubin->is_announced) {
            probe_cubin_loaded(cubin->crc, cubin->bytes, cubin->size);
            cubin->is_announced = true;
        }
    }
    pthread_mutex_unlock(&cubins->lock);
}
