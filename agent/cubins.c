#include "agent/cubins.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/cupti.h"
#include "agent/options.h"
#include "agent/probes.h"
#include "agent/problems.h"
#include "common/hash.h"

enum {
    MOST_CUBINS = 8192,
    MOST_BYTES = 512 << 20,
    LARGEST = 256 << 20, /* that Parca's collector reads */
    REMEMBERED_LINES = 8192,
};

struct cubin {
    void *bytes; /* NULL for a free slot. Only the worker frees it, so it may read without the lock.
                  */
    size_t size;
    __u64 crc;
    unsigned modules;
    bool has_lines, is_announced;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* never held across a call into CUPTI */
static struct cubin cubins[MOST_CUBINS];
static size_t slots_used, bytes_held;

static struct cubin *find(__u64 crc)
{
    for (struct cubin *cubin = cubins; cubin < cubins + slots_used; cubin++)
        if (cubin->bytes && cubin->crc == crc)
            return cubin;
    return NULL;
}

/* False for code that is not kept: without lines, only Parca has a use for it. */
static bool identify(const struct cupti_module *module, struct cubin *cubin)
{
    static const char section[] = ".debug_line";

    if (!module || !module->cubin || !module->size || module->size > LARGEST)
        return false;

    struct cupti_cubin_crc call = {sizeof call, module->size, module->cubin, 0};
    cubin->size = module->size;
    cubin->has_lines = memmem(module->cubin, module->size, section, sizeof section);
    if (!(cubin->has_lines || options.pc_rate) || cupti.GetCubinCrc(&call) != CUPTI_OK)
        return false;
    cubin->crc = call.crc;
    return true;
}

static bool keep(struct cubin cubin, const void *bytes)
{
    size_t slot = 0;

    while (slot < slots_used && cubins[slot].bytes)
        slot++;
    if (slot == MOST_CUBINS || bytes_held + cubin.size > MOST_BYTES ||
        !(cubin.bytes = malloc(cubin.size)))
        return false;
    memcpy(cubin.bytes, bytes, cubin.size);
    cubins[slot] = cubin;
    slots_used = MAX(slots_used, slot + 1);
    bytes_held += cubin.size;
    return true;
}

void cubins_add(const struct cupti_module *module)
{
    static atomic_bool has_warned;
    struct cubin cubin = {.modules = 1}, *known;

    if (!identify(module, &cubin))
        return;
    pthread_mutex_lock(&lock);
    if ((known = find(cubin.crc)))
        known->modules++;

    bool is_kept = known || keep(cubin, module->cubin);
    pthread_mutex_unlock(&lock);
    if (!is_kept && !atomic_exchange(&has_warned, true))
        problem_report(ENOMEM, "pc_sampling",
                       "no room for more GPU code; PC samples in the rest get no source lines");
}

void cubins_remove(const struct cupti_module *module)
{
    struct cubin cubin = {0}, *known;

    if (!identify(module, &cubin))
        return;
    pthread_mutex_lock(&lock);
    if ((known = find(cubin.crc)) && known->modules)
        known->modules--;
    pthread_mutex_unlock(&lock);
}

static struct source_line look_up(const struct cupti_pc *pc, __u64 offset)
{
    struct source_line source = {0};
    char path[PATH_MAX];

    pthread_mutex_lock(&lock);
    const struct cubin *cubin = find(pc->cubin_crc);
    pthread_mutex_unlock(&lock);
    if (!cubin || !cubin->has_lines)
        return source;

    struct cupti_pc_source call = {sizeof call, cubin->bytes, pc->function, cubin->size,
                                   .offset = offset};
    if (cupti.GetSassToSourceCorrelation(&call) == CUPTI_OK && call.file && call.line) {
        bool has_directory = call.directory && *call.directory && *call.file != '/';
        snprintf(path, sizeof path, "%s%s%s", has_directory ? call.directory : "",
                 has_directory ? "/" : "", call.file);
        source = (struct source_line){name_intern(path), call.line};
    }
    free(call.file);
    free(call.directory);
    return source;
}

struct source_line cubins_source_of(const struct cupti_pc *pc, __u64 offset)
{
    static struct {
        uint64_t key;
        struct source_line source;
    } remembered[REMEMBERED_LINES];
    uint64_t key = hash_mix(pc->cubin_crc, (uint64_t)pc->function_index << 32 ^ offset);
    size_t slot = key % REMEMBERED_LINES;

    if (remembered[slot].key != key) {
        remembered[slot].key = key;
        remembered[slot].source = look_up(pc, offset);
    }
    return remembered[slot].source;
}

void cubins_announce(bool again)
{
    pthread_mutex_lock(&lock);
    for (struct cubin *cubin = cubins; cubin < cubins + slots_used; cubin++) {
        if (!cubin->bytes)
            continue;
        if (!cubin->modules) {
            probe_cubin_unloaded(cubin->crc);
            free(cubin->bytes);
            bytes_held -= cubin->size;
            cubin->bytes = NULL;
        } else if (again || !cubin->is_announced) {
            probe_cubin_loaded(cubin->crc, cubin->bytes, cubin->size);
            cubin->is_announced = true;
        }
    }
    pthread_mutex_unlock(&lock);
}
