#include "agent/stack/communicators.h"

#include <stdatomic.h>

#include "common/base.h"

#define UNSURE UINT32_MAX

enum {
    MOST_COMMUNICATORS = 1024,
    MOST_DEVICES = 64,
};

/* Free places are taken from the front, so a search for a listed communicator is short. */
static struct communicator {
    _Atomic uint64_t hash; /* 0 if the place is free */
    _Atomic uint32_t members;
} listed[MOST_COMMUNICATORS];

/* The members of every communicator that is not listed: 0 if there is none, or UNSURE. */
static _Atomic uint32_t unlisted_members;
static _Atomic uint64_t devices; /* a bit each */

static struct communicator *find(uint64_t hash)
{
    for (struct communicator *each = listed; hash && each < listed + MOST_COMMUNICATORS; each++)
        if (each->hash == hash)
            return each;
    return NULL;
}

static bool list(uint64_t hash, uint32_t members)
{
    for (struct communicator *each = listed; each < listed + MOST_COMMUNICATORS; each++) {
        if (!each->hash && atomic_compare_exchange_strong(&each->hash, &(uint64_t){0}, hash)) {
            each->members = members;
            return true;
        }
    }
    return false;
}

/* Each of a process's ranks gets a place, since each is destroyed by itself. */
void communicators_add(uint64_t hash, uint32_t members)
{
    uint32_t earlier = 0;

    if (hash && members && list(hash, members))
        return;
    if (!members || (!atomic_compare_exchange_strong(&unlisted_members, &earlier, members) &&
                     earlier != members))
        unlisted_members = UNSURE;
}

void communicators_remove(uint64_t hash)
{
    for (struct communicator *each = listed; hash && each < listed + MOST_COMMUNICATORS; each++)
        if (each->hash == hash && atomic_compare_exchange_strong(&each->hash, &(uint64_t){hash}, 0))
            return;
}

/* A version of NCCL that gives no hash also splits communicators without a word. */
uint32_t communicators_members(uint64_t hash)
{
    const struct communicator *found = find(hash);
    uint32_t members = found ? found->members : unlisted_members;

    return hash && members != UNSURE ? members : 0;
}

void communicators_add_devices(uint64_t first, uint64_t count)
{
    for (uint64_t device = first; device < MIN(first + count, MOST_DEVICES); device++)
        devices |= UINT64_C(1) << device;
}

uint32_t communicators_devices(void)
{
    return (uint32_t)__builtin_popcountll(devices);
}
