#include "agent/stack/collective.h"

#include <stdatomic.h>
#include <string.h>

#include "agent/stack/communicators.h"
#include "common/base.h"
#include "common/hash.h"

/*
 * Each different collective costs the collector a stack, and a timeline a place. So only a
 * process's first ones keep their exact sizes, and later ones have 16 sizes in each doubling.
 */
enum {
    MOST_EXACT = 1024,
    ROUNDED_BITS = 5,
};

static _Atomic uint64_t exact_keys[2 * MOST_EXACT];
static atomic_uint exact_count;

void collective_sum_add(struct collective_sum *sum, const struct collective_call *call)
{
    if (!sum->calls++)
        sum->first = *call;
    sum->kinds_differ |= call->kind != sum->first.kind;
    sum->communicators_differ |= call->communicator != sum->first.communicator;
    sum->sizes_differ |= call->bytes != sum->first.bytes;
    sum->has_more_than_messages |= call->meaning != SIZE_SENT && call->meaning != SIZE_RECEIVED;
    sum->bytes[call->meaning] += call->bytes;
}

static const char *kind_of(const struct collective_sum *sum)
{
    return !sum->kinds_differ            ? sum->first.kind
           : sum->has_more_than_messages ? "Mixed"
                                         : "SendRecv";
}

/* 0 if that is not known. Sends and receives go on at once, so the larger direction counts. */
static uint64_t bytes_of_calls(const struct collective_sum *sum, uint32_t members)
{
    if (sum->bytes[SIZE_PER_MEMBER] && !members)
        return 0;
    return sum->bytes[SIZE_OF_BUFFER] + sum->bytes[SIZE_PER_MEMBER] * members +
           MAX(sum->bytes[SIZE_SENT], sum->bytes[SIZE_RECEIVED]);
}

/*
 * In a process with several ranks, a group may hold the calls of one or of many, which get a kernel
 * each, and the payloads do not tell. Only the same call on every rank is recognized.
 */
static uint64_t bytes_of_kernel(const struct collective_sum *sum, uint32_t members)
{
    uint32_t own_ranks = MIN(communicators_devices(), members ?: UINT32_MAX);
    uint64_t bytes = bytes_of_calls(sum, members);

    if (own_ranks <= 1 || sum->calls == 1)
        return bytes;
    if (sum->calls != own_ranks || sum->kinds_differ || sum->sizes_differ ||
        !sum->has_more_than_messages)
        return 0;
    return bytes / own_ranks;
}

/* A key always gets the same answer, since the set only grows, until it is full. */
static bool may_be_exact(uint64_t key)
{
    for (size_t probe = 0; probe < COUNT_OF(exact_keys); probe++) {
        _Atomic uint64_t *place = &exact_keys[(key + probe) % COUNT_OF(exact_keys)];
        uint64_t found = *place;

        if (!found && exact_count >= MOST_EXACT)
            return false;
        if (!found && atomic_compare_exchange_strong(place, &found, key)) {
            exact_count++;
            return true;
        }
        if (found == key)
            return true;
    }
    return false;
}

static uint64_t rounded(uint64_t bytes)
{
    int dropped_bits = 64 - __builtin_clzll(bytes | 1) - ROUNDED_BITS;

    return dropped_bits > 0 ? ((bytes >> (dropped_bits - 1)) + 1) >> 1 << dropped_bits : bytes;
}

/* Each communicator of a group gets a kernel of its own, and nothing says which is whose. */
struct collective collective_of_sum(const struct collective_sum *sum)
{
    struct collective collective = {.kind = kind_of(sum)};

    if (sum->communicators_differ)
        return collective;
    collective.communicator = sum->first.communicator;
    collective.members = communicators_members(collective.communicator);
    collective.bytes = bytes_of_kernel(sum, collective.members);
    if (!may_be_exact(collective_key(&collective) ?: 1))
        collective.bytes = rounded(collective.bytes);
    return collective;
}

uint64_t collective_key(const struct collective *collective)
{
    uint64_t words[] = {(uintptr_t)collective->kind, collective->communicator, collective->bytes,
                        collective->members};

    return hash_bytes(words, sizeof words, 0);
}

char *collective_put(const struct collective *collective, char *out)
{
    out = mempcpy(out, &collective->bytes, sizeof collective->bytes);
    out = mempcpy(out, &collective->members, sizeof collective->members);
    out = mempcpy(out, collective->kind, strnlen(collective->kind, COLLECTIVE_KIND_MAX - 1));
    *out++ = '\0';
    for (int shift = 60; collective->communicator && shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[collective->communicator >> shift & 15];
    return out;
}
