/*
 * The entry points that the front wraps: the driver's public functions, those of any CUPTI that is
 * loaded, two of PyTorch's, and dlsym. Entries are only ever added, by one thread at a time; any
 * thread may look.
 */
#pragma once

#include "agent/base/driver.h"
#include "agent/base/launch.h"
#include "agent/base/state.h"
#include "agent/front/object.h"
#include "agent/front/stubs.h"
#include "agent/front/tensors.h"
#include "common/base.h"

enum role {
    ROLE_CHEAP, /* a getter, which is called too often to be wrapped outside a visit */
    ROLE_PLAIN,
    ROLE_LAUNCH,
    ROLE_SYNCHRONIZE,
    ROLE_BEGIN_CAPTURE,
    ROLE_END_CAPTURE,
    ROLE_DESTROY_STREAM,
    ROLE_INSTANTIATE_GRAPH,
    ROLE_UPDATE_GRAPH,
    ROLE_DESTROY_GRAPH,
    ROLE_UNLOAD_CODE,
    ROLE_END_CONTEXT,
    ROLE_LOOK_UP,
    ROLE_OTHER_TOOL, /* a call into CUPTI that does not come from the agent */
    ROLE_DLSYM,
    ROLE_TENSOR, /* this and the next are PyTorch's; see tensors.h */
    ROLE_TENSOR_FAILURE,
    ROLE_EXIT, /* _exit, with which forked workers end */
};

/* What has finished once a call has returned. */
enum awaited {
    AWAITS_NOTHING,
    AWAITS_STREAM, /* its first parameter */
    AWAITS_DEFAULT_STREAM,
    AWAITS_CONTEXT,
};

struct entry {
    void *real;
    const void *own_wrapper; /* in place of its stub, or NULL */
    const char *name;
    uint8_t role;       /* enum role */
    uint8_t layout;     /* enum parameter_layout, for a launch */
    int16_t cbid;       /* as in struct launch */
    bool is_per_thread; /* NULL means the thread's own default stream */
    bool is_graph_call;
    bool is_wait;     /* it waits for the GPU, or fetches a result that the program will wait for */
    bool is_transfer; /* a copy or a memset */
    uint8_t awaited;  /* enum awaited */
    uint8_t allocation; /* its number in allocations.h, or 0 */
    bool is_ambiguous;  /* its name alone may mean another function, such as a preloaded one */
};

extern struct entry entries[STUB_COUNT];

/* A stock of wrappers, each for one entry. */
struct own_wrappers {
    const void *(*take)(const struct entry *entry); /* NULL if none fits */
    const void *(*unwrap)(const void *address);     /* its entry's function; NULL if it is none */
};

/* Worker only, once. Returns whether the driver has launch functions to wrap. */
bool entries_init(const struct own_wrappers *wrappers);

/* Adds the functions of a CUPTI. Repeating does nothing. Call it inside dl_iterate_phdr. */
void entries_add_cupti(const struct object *cupti);

/* The same for one of PyTorch's libraries whose names begin with libc10. */
void entries_add_pytorch(const struct object *library);

/* A quick test before entry_at: whether any entry or stub lies in that megabyte, or one like it. */
extern atomic_bool entry_regions[1 << 13];

static inline atomic_bool *region_of(const void *address)
{
    return &entry_regions[((uintptr_t)address >> 20) % COUNT_OF(entry_regions)];
}

static inline bool may_be_entry(const void *address)
{
    return RELAXED(*region_of(address));
}

/* The entry with this function or stub, or NULL. */
const struct entry *entry_at(const void *address);

/* What the loader would bind this name to, or NULL if that is not sure to be an entry. */
const struct entry *entry_named(const char *name);

/* The stream that a call of this entry means by that parameter. */
static inline void *stream_of(const struct entry *entry, uintptr_t parameter)
{
    void *by_default = entry->is_per_thread ? DRIVER_PER_THREAD_STREAM : DRIVER_LEGACY_STREAM;

    return parameter ? (void *)parameter : by_default;
}

static inline const void *stub_of(const struct entry *entry)
{
    switch (entry->role) {
    case ROLE_DLSYM:
        return dlsym_stub;
    case ROLE_TENSOR:
        return wrap_tensor;
    case ROLE_TENSOR_FAILURE:
        return wrap_tensor_failure;
    default:
        return entry->own_wrapper ?: entry_stubs[entry - entries];
    }
}
