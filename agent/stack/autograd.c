#include "agent/stack/autograd.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "agent/base/log.h"
#include "agent/base/memory.h"
#include "common/base.h"

#define LIBRARY "libtorch_cpu.so"
#define THREAD_NAME "pt_autograd_"
#define AUTOGRAD "_ZN5torch8autograd"
#define MOST_LIKELY (UINT64_C(1) << 48) /* of any count in a node */

/*
 * How nodes are owned, which decides what get_current_node returns and where a node's fields are.
 */
enum ownership {
    NOT_UNDERSTOOD,
    SHARED,    /* std::shared_ptr. A node begins with its vtable and a weak pointer to itself. */
    INTRUSIVE, /* c10::intrusive_ptr. A node begins with its vtable and its counts. */
};

struct node_fields {
    uint64_t sequence, topological_number;
    uint8_t has_parent;
    uint64_t thread;
};

/* Either pointer is returned through memory, as C does with a struct of over two words. */
struct node_pointer {
    uintptr_t node, control, unused;
};

struct span {
    uintptr_t start, size;
};

struct library_search {
    struct span code;
    char path[PATH_MAX];
};

/* Constant once `is_found` is set. The library is never closed. */
static struct {
    struct span code, evaluate, thread_init, reentrant_thread_init;
    uint64_t (*next_sequence)(void);
    struct node_pointer (*current_node)(void);
    int (*current_pass)(void);
    enum ownership ownership;
} torch;
static atomic_bool is_found, is_unreadable;

static int find_library(struct dl_phdr_info *object, size_t size, void *context)
{
    struct library_search *search = context;

    (void)size;
    if (strcmp(basename(object->dlpi_name), LIBRARY) != 0)
        return false;
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_LOAD && object->dlpi_phdr[i].p_flags & PF_X)
            search->code = (struct span){object->dlpi_addr + object->dlpi_phdr[i].p_vaddr,
                                         object->dlpi_phdr[i].p_memsz};
    snprintf(search->path, sizeof search->path, "%s", object->dlpi_name);
    return true;
}

static int count_loads(struct dl_phdr_info *object, size_t size, void *loads)
{
    (void)size;
    *(unsigned long long *)loads = object->dlpi_adds;
    return true;
}

static struct span span_of(void *library, const char *name)
{
    void *function = dlsym(library, name), *symbol = NULL;
    Dl_info info;

    if (!function || !dladdr1(function, &info, &symbol, RTLD_DL_SYMENT) || !symbol)
        return (struct span){0};
    return (struct span){(uintptr_t)function, ((const ElfW(Sym) *)symbol)->st_size};
}

static bool is_type_named(uintptr_t type_info, const char *name)
{
    uintptr_t words[2];
    char copy[64];
    size_t size = strlen(name) + 1;

    return peek(words, (const void *)type_info, sizeof words) == sizeof words &&
           peek(copy, (const void *)words[1], size) == size && memcmp(copy, name, size) == 0;
}

/*
 * Node's type_info names its base class: in its third word if that lies at the object's start, and
 * else in a list, after a count and before the base's offset and flags.
 */
static enum ownership ownership_of(struct span type_info)
{
    const uintptr_t *words = (const uintptr_t *)type_info.start;

    if (type_info.size == 3 * sizeof *words &&
        is_type_named(words[2], "N3c1020intrusive_ptr_targetE"))
        return INTRUSIVE;
    if (type_info.size == 5 * sizeof *words && words[4] >> 8 == sizeof *words &&
        is_type_named(words[3], "St23enable_shared_from_thisIN5torch8autograd4NodeEE"))
        return SHARED;
    return NOT_UNDERSTOOD;
}

static void find_functions(void *library)
{
    torch.evaluate =
        span_of(library, AUTOGRAD "6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTask"
                                  "EEPNS0_4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE");
    torch.thread_init =
        span_of(library, AUTOGRAD "6Engine11thread_initEiRKSt10shared_ptrINS0_10ReadyQueueEEb");
    torch.reentrant_thread_init = span_of(library, AUTOGRAD "6Engine21reentrant_thread_initEv");
    torch.next_sequence = dlsym(library, "_ZN2at15sequence_number4peekEv");
    torch.current_node = dlsym(library, AUTOGRAD "16get_current_nodeEv");
    torch.current_pass = dlsym(library, AUTOGRAD "25get_current_graph_task_idEv");
    torch.ownership = ownership_of(span_of(library, "_ZTIN5torch8autograd4NodeE"));
    is_unreadable =
        !torch.evaluate.size || !torch.next_sequence || !torch.current_node || !torch.ownership;
}

void autograd_refresh(void)
{
    static unsigned long long loads_before;
    unsigned long long loads = loads_before;

    if (!is_found)
        dl_iterate_phdr(count_loads, &loads);
    if (loads == loads_before)
        return;

    struct library_search search = {0};
    loads_before = loads;
    dl_iterate_phdr(find_library, &search);

    /* This loads nothing and leaves the library's scope alone, but waits until it is relocated. */
    void *library = search.path[0] ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return;
    torch.code = search.code;
    find_functions(library);
    is_found = true;
    log_debug("PyTorch: autograd's nodes %s", is_unreadable ? "are not understood" : "are read");
}

bool autograd_is_unreadable(void)
{
    return is_unreadable;
}

static bool returns_to(struct span span, uintptr_t address)
{
    return address - 1 - span.start < span.size;
}

struct engine_frames autograd_classify(const struct native_frame *frames, size_t count)
{
    struct engine_frames engine = {0};

    if (!is_found)
        return engine;
    for (size_t i = 0; i < count; i++) {
        if (!returns_to(torch.code, frames[i].address))
            continue;
        engine.has_pytorch = true;
        if (returns_to(torch.evaluate, frames[i].address)) {
            engine.is_nested = engine.inside_node;
            engine.inside_node = i + 1;
        } else if (returns_to(torch.reentrant_thread_init, frames[i].address)) {
            engine.is_engine_thread = engine.is_nested = true;
        } else if (returns_to(torch.thread_init, frames[i].address)) {
            engine.is_engine_thread = true;
        }
    }
    return engine;
}

bool autograd_has_thread_name(void)
{
    char name[16] = "";

    prctl(PR_GET_NAME, name);
    return strncmp(name, THREAD_NAME, strlen(THREAD_NAME)) == 0;
}

bool autograd_newest_node(uint64_t *sequence)
{
    uint64_t next = is_found && !is_unreadable ? torch.next_sequence() : 0;

    *sequence = next ? next - 1 : 0;
    return next;
}

/*
 * Gives back the reference that get_current_node took. The engine holds two more while the node
 * runs, so this is never the last one, nor the last but one, at which PyTorch would call Python.
 * Either kind of count has its strong references in the 32 bits after a vtable.
 */
static void release(uintptr_t counted)
{
    atomic_fetch_sub((_Atomic uint32_t *)(counted + sizeof(uintptr_t)), 1);
}

static bool is_likely(const struct node_fields *fields)
{
    return (fields->sequence < MOST_LIKELY || fields->sequence == UINT64_MAX) &&
           fields->topological_number < MOST_LIKELY && fields->has_parent <= 1 && fields->thread &&
           fields->thread <= UINT32_MAX;
}

/* Every node has far more bytes than are read here. */
bool autograd_running_node(uint64_t *sequence)
{
    if (!is_found || is_unreadable)
        return false;

    struct node_pointer pointer = torch.current_node();
    const uintptr_t *words = (const uintptr_t *)pointer.node;
    bool is_shared = torch.ownership == SHARED;
    struct node_fields fields;

    if (!words)
        return false;

    /* A reference that is not understood is kept, this once, since no count is safe to change. */
    if (is_shared ? words[1] != pointer.node || words[2] != pointer.control
                  : atomic_load((_Atomic uint32_t *)&words[1]) < 3) {
        is_unreadable = true;
        return false;
    }
    memcpy(&fields, words + (is_shared ? 3 : 2), sizeof fields);
    release(is_shared ? pointer.control : pointer.node);
    if (!is_likely(&fields)) {
        is_unreadable = true;
        return false;
    }
    if (fields.sequence == UINT64_MAX) /* AccumulateGrad, which has no forward operation */
        return false;
    *sequence = fields.sequence;
    return true;
}

int autograd_running_pass(void)
{
    return is_found && torch.current_pass ? torch.current_pass() : -1;
}
