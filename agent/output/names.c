#include "agent/output/names.h"

#include <stdio.h>

#include "agent/base/memory.h"
#include "agent/base/state.h"
#include "agent/output/probes.h"
#include "common/base.h"
#include "common/hash.h"

enum {
    MAX_NAMES = 32768,
    SLOTS = 2 * MAX_NAMES,
    ARENA_BYTES = 32 << 20,
    OVER_READ = 256, /* Parca's collector may read this much from the start of a name */
    NAMES_PER_TICK = 8,
    HASH_SUFFIX = sizeof "...0123456789abcdef",
    LONGEST_READ = 1 << 20,
    USUAL_READ = 512,
};

#define ROUND_NS NS_PER_MS /* the batches of one flush come so close together */

struct name_table {
    struct name *_Atomic slots[SLOTS];
    struct name *_Atomic in_order[MAX_NAMES];
    atomic_uint count;
    _Atomic size_t arena_used;

    /* For name_of_record. What was read at an address holds only in the round of that reading. */
    uint64_t round_ns;
    struct known_address {
        const char *text;
        uint64_t round_ns;
        const struct name *name;
    } addresses[4096];
    char scratch[GPUTAP_NAME_MAX];

    _Alignas(struct name) char arena[ARENA_BYTES + OVER_READ];
};

static struct name_table *table;

int names_init(void)
{
    table = memory_reserve(sizeof *table);
    return table ? 0 : -ENOMEM;
}

static void send_name(const struct name *name)
{
    if (name)
        message_send(&name->message.head, sizeof *name + strlen(name->text));
}

static struct name *copy_name(const char *text, size_t length, uint64_t id)
{
    size_t kept = MIN(length, GPUTAP_NAME_MAX - HASH_SUFFIX);
    size_t size = roundup(sizeof(struct name) + kept + HASH_SUFFIX, _Alignof(struct name));

    if (table->count >= MAX_NAMES)
        return NULL;
    size_t offset = atomic_fetch_add(&table->arena_used, size);
    if (offset + size > ARENA_BYTES)
        return NULL;

    struct name *name = (struct name *)(table->arena + offset);
    name->message = (struct gputap_name){MESSAGE_HEAD(GPUTAP_MSG_NAME, name->message), id};
    memcpy(name->text, text, kept);
    if (kept < length)
        snprintf(name->text + kept, HASH_SUFFIX, "...%016llx", name->message.id);
    return name;
}

static const struct name *intern(const char *text, size_t length)
{
    uint64_t id = hash_bytes(text, length, 0) | 1;
    struct name *copy = NULL;

    for (uint64_t slot = id >> 1;; slot++) {
        struct name *found = table->slots[slot % SLOTS];
        if (!found) {
            copy = copy ? copy : copy_name(text, length, id);
            if (!copy) {
                counter_add(GPUTAP_NAMES_FULL, 1);
                return NULL;
            }
            send_name(copy); /* before another thread can use it */
            if (atomic_compare_exchange_strong(&table->slots[slot % SLOTS], &found, copy))
                break;
        }
        if (found->message.id == id)
            return found;
    }
    unsigned index = table->count++;
    if (index < MAX_NAMES)
        table->in_order[index] = copy;
    return copy;
}

const struct name *name_intern(const char *text)
{
    return text ? intern(text, strlen(text)) : NULL;
}

/* A name that does not fit in `scratch` is read in place, once all of it has proved readable. */
const struct name *name_intern_untrusted(const char *text, char *scratch)
{
    for (size_t length = 0; text && length < LONGEST_READ;) {
        size_t offset = length % GPUTAP_NAME_MAX;
        size_t readable =
            peek(scratch + offset, text + length, length ? GPUTAP_NAME_MAX - offset : USUAL_READ);
        if (!readable)
            return peek_works() ? NULL : name_intern(text);
        size_t part = strnlen(scratch + offset, readable);
        length += part;
        if (part < readable)
            return length ? intern(length < GPUTAP_NAME_MAX ? scratch : text, length) : NULL;
    }
    return NULL;
}

void names_begin_batch(uint64_t now)
{
    if (now - table->round_ns >= ROUND_NS)
        table->round_ns = now;
}

const struct name *name_of_record(const char *text)
{
    if (!text)
        return NULL;

    struct known_address *known =
        &table->addresses[hash_mix((uintptr_t)text, 0) % COUNT_OF(table->addresses)];

    if (known->text != text || known->round_ns != table->round_ns)
        *known = (struct known_address){text, table->round_ns,
                                        name_intern_untrusted(text, table->scratch)};
    return known->name;
}

unsigned names_count(void)
{
    return table ? MIN(table->count, MAX_NAMES) : 0;
}

void names_repeat(bool all)
{
    static unsigned next;
    unsigned count = names_count();

    for (unsigned wanted = all ? count : MIN(count, NAMES_PER_TICK); wanted; wanted--)
        send_name(table->in_order[next++ % count]);
}
