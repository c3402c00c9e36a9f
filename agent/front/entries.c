#include "agent/front/entries.h"

#include <ctype.h>
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdatomic.h>
#include <string.h>

#include "agent/base/driver.h"
#include "agent/base/options.h"
#include "agent/front/allocations.h"

enum {
    INDEX_BITS = 13,
    OLDEST_VERSION = 7000, /* what cuGetProcAddress gives for older ones is exported too */
};

/* The first prefix that fits gives the role. */
static const struct {
    const char *prefix;
    enum role role;
} roles[] = {
    {"cuStreamSynchronize", ROLE_SYNCHRONIZE},
    {"cuCtxSynchronize", ROLE_SYNCHRONIZE},
    {"cuEventSynchronize", ROLE_SYNCHRONIZE},
    {"cuStreamBeginCapture", ROLE_BEGIN_CAPTURE},
    {"cuStreamEndCapture", ROLE_END_CAPTURE},
    {"cuStreamDestroy", ROLE_DESTROY_STREAM},
    {"cuGraphInstantiate", ROLE_INSTANTIATE_GRAPH},
    {"cuGraphExecUpdate", ROLE_UPDATE_GRAPH},
    {"cuGraphExecDestroy", ROLE_DESTROY_GRAPH},
    {"cuModuleUnload", ROLE_UNLOAD_CODE},
    {"cuLibraryUnload", ROLE_UNLOAD_CODE},
    {"cuCtxDestroy", ROLE_END_CONTEXT},
    {"cuCtxDetach", ROLE_END_CONTEXT},
    {"cuGreenCtxDestroy", ROLE_END_CONTEXT},
    {"cuDevicePrimaryCtxRelease", ROLE_END_CONTEXT},
    {"cuDevicePrimaryCtxReset", ROLE_END_CONTEXT},
    {"cuGetProcAddress", ROLE_LOOK_UP},
    {"cupti", ROLE_OTHER_TOOL},
    /* These can load code, and so take long. */
    {"cuModuleGet", ROLE_PLAIN},
    {"cuLibraryGet", ROLE_PLAIN},
};

static const char *const cheap_words[] = {"Get",        "IsCapturing", "Query",      "Occupancy",
                                          "SetCurrent", "PushCurrent", "PopCurrent", "SetAttribute",
                                          "TensorMap",  "ElapsedTime", "CaptureMode"};

/* Those that take a float, which a stub would overwrite; and those that do not start CUPTI. */
static const char *const unwrapped[] = {"cuTexRefSet",          "cuParamSetf",
                                        "cuptiGetVersion",      "cuptiGetTimestamp",
                                        "cuptiGetResultString", "cuptiGetErrorMessage"};

static const struct {
    const char *name;
    enum cupti_domain domain;
    int id;
    enum parameter_layout layout;
} launches[] = {
#define CALL(domain, id, name, layout) {#name, CUPTI_##domain, id, LAYOUT_##layout},
    CUPTI_LAUNCH_CALLS(CALL)};

struct entry entries[STUB_COUNT];
atomic_bool entry_regions[1 << 13];
static const struct own_wrappers *own_wrappers;
static atomic_uint entry_count;
static _Atomic uint16_t by_address[1 << INDEX_BITS]; /* an entry's number plus 1, or 0 */

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_wrapped(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(unwrapped); i++)
        if (starts_with(name, unwrapped[i]))
            return false;
    return starts_with(name, "cupti") || (starts_with(name, "cu") && isupper(name[2]));
}

static enum awaited awaited_by(const char *name)
{
    if (starts_with(name, "cuStreamSynchronize"))
        return AWAITS_STREAM;
    if (starts_with(name, "cuCtxSynchronize"))
        return AWAITS_CONTEXT;
    return starts_with(name, "cuMemcpyDtoH") && !strstr(name, "Async") ? AWAITS_DEFAULT_STREAM
                                                                       : AWAITS_NOTHING;
}

static struct entry describe(const char *name, bool is_per_thread)
{
    struct entry entry = {
        .name = name,
        .role = ROLE_PLAIN,
        .is_per_thread = is_per_thread,
        .is_graph_call = starts_with(name, "cuGraph"),
        .is_wait = strstr(name, "Synchronize") || starts_with(name, "cuMemcpyDtoH"),
        .is_transfer = starts_with(name, "cuMemcpy") || starts_with(name, "cuMemset"),
        .awaited = awaited_by(name),
        .allocation = options.memory ? allocation_function_of(name) : 0};
    size_t length = strcspn(name, "_");

    for (size_t i = 0; i < COUNT_OF(launches); i++) {
        if (launches[i].domain == CUPTI_DRIVER && strncmp(launches[i].name, name, length) == 0 &&
            strcmp(launches[i].name + length, is_per_thread ? "_ptsz" : "") == 0) {
            entry.role = ROLE_LAUNCH;
            entry.layout = launches[i].layout;
            entry.cbid = (int16_t)-launches[i].id;
            return entry;
        }
    }
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (starts_with(name, roles[i].prefix)) {
            entry.role = roles[i].role;
            return entry;
        }
    }
    for (size_t i = 0; i < COUNT_OF(cheap_words); i++)
        if (strstr(name, cheap_words[i]))
            entry.role = ROLE_CHEAP;
    return entry;
}

static _Atomic uint16_t *slot_of(const void *real)
{
    for (size_t slot = (uintptr_t)real * 0x9e3779b97f4a7c15U >> (64 - INDEX_BITS);; slot++) {
        _Atomic uint16_t *number = &by_address[slot % COUNT_OF(by_address)];
        unsigned found = atomic_load_explicit(number, memory_order_acquire);

        if (!found || entries[found - 1].real == real)
            return number;
    }
}

static void add(struct entry entry, void *real)
{
    _Atomic uint16_t *slot = slot_of(real);

    if (!real || *slot || entry_count == STUB_COUNT)
        return;
    entry.real = real;
    entries[entry_count] = entry;
    entries[entry_count].own_wrapper = own_wrappers->take(&entries[entry_count]);
    /* A thread gets a stub by reading a plain pointer. wrap_call's first read pairs with this. */
    __atomic_store_n(&entries[entry_count].role, entry.role, __ATOMIC_RELEASE);
    *region_of(real) = *region_of(stub_of(&entries[entry_count])) = true;
    *slot = (uint16_t)++entry_count;
}

/* A few wrappers are pointed to directly, and not through a numbered stub. */
static const void *unwrap(const void *address)
{
    if (address == wrap_tensor)
        return tensors.real;
    if (address == wrap_tensor_failure)
        return tensors.real_failure;
    return address == dlsym_stub ? (const void *)real_dlsym : own_wrappers->unwrap(address) ?: address;
}

const struct entry *entry_at(const void *address)
{
    size_t offset = (uintptr_t)address - (uintptr_t)entry_stubs;

    if (offset < sizeof entry_stubs)
        return offset % STUB_BYTES || offset / STUB_BYTES >= entry_count
                   ? NULL
                   : &entries[offset / STUB_BYTES];

    unsigned number = *slot_of(unwrap(address));
    return number ? &entries[number - 1] : NULL;
}

const struct entry *entry_named(const char *name)
{
    const struct entry *found = NULL;

    if (!is_wrapped(name) && strcmp(name, "dlsym") != 0 && strcmp(name, "_exit") != 0 &&
        !starts_with(name, "_ZN3c1027report"))
        return NULL;
    for (const struct entry *entry = entries; entry < entries + entry_count; entry++) {
        if (!entry->name || strcmp(entry->name, name) != 0)
            continue;
        if (found || entry->is_ambiguous)
            return NULL;
        found = entry;
    }
    return found;
}

/* A CUPTI may be unloaded again, so its names are copied. */
static void add_exports(const struct object *object, bool copies_names)
{
    for (size_t i = 0, count = object_count_symbols(object); i < count; i++) {
        const ElfW(Sym) *symbol = &object->symbols[i];
        const char *name = object->strings + symbol->st_name;
        void *real = (void *)(object->info->dlpi_addr + symbol->st_value);

        if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
            !is_wrapped(name) || entry_at(real))
            continue;

        struct entry entry = describe(name, strstr(name, "_ptsz") || strstr(name, "_ptds"));
        entry.name = copies_names ? strdup(name) : name;
        add(entry, real);
    }
}

void entries_add_cupti(const struct object *cupti)
{
    add_exports(cupti, true);
}

void entries_add_pytorch(const struct object *library)
{
    const struct dl_phdr_info *info = library->info;
    bool is_cache = strcmp(library->soname, "libc10_cuda.so") == 0;

    for (const ElfW(Phdr) *each = info->dlpi_phdr; each < info->dlpi_phdr + info->dlpi_phnum;
         each++) {
        if (is_cache && each->p_type == PT_LOAD && each->p_flags & PF_X) {
            tensors.cache_start = info->dlpi_addr + each->p_vaddr;
            tensors.cache_size = each->p_memsz;
        }
    }
    for (size_t i = 0, count = object_count_symbols(library); options.memory && i < count; i++) {
        const ElfW(Sym) *symbol = &library->symbols[i];
        const char *name = symbol->st_shndx == SHN_UNDEF ? "" : library->strings + symbol->st_name;
        void *real = (void *)(info->dlpi_addr + symbol->st_value);

        if (!tensors.real && strcmp(name, TENSOR_FUNCTION) == 0) {
            tensors.real = real;
            add((struct entry){.name = TENSOR_FUNCTION, .role = ROLE_TENSOR}, real);
        } else if (!tensors.real_failure && strcmp(name, TENSOR_FAILURE_FUNCTION) == 0) {
            tensors.real_failure = real;
            add((struct entry){.name = TENSOR_FAILURE_FUNCTION, .role = ROLE_TENSOR_FAILURE}, real);
        }
    }
}

static int add_driver(struct dl_phdr_info *info, size_t size, void *unused)
{
    struct object object = {.info = info};

    (void)size;
    (void)unused;
    if (!object_has(&object, PT_LOAD, (uintptr_t)driver.EventRecord))
        return 0;
    object = object_read(info);
    add_exports(&object, false);
    return 1;
}

struct look_up {
    const char *name;
    int flags;
};

/* Adds and returns the function that a program built for this release would get, or NULL. */
static void *add_as_of(struct look_up look_up, int release)
{
    void *real = NULL;
    int version = release / 10 * 1000 + release % 10 * 10, status;

    if (driver.GetProcAddress_v2(look_up.name, &real, version, (__u64)look_up.flags, &status))
        return NULL;
    if (real && !entry_at(real)) {
        struct entry entry = describe(look_up.name, look_up.flags == DRIVER_FIND_PER_THREAD_STREAM);

        entry.name = NULL; /* the loader binds no name to it */
        add(entry, real);
    }
    return real;
}

/* CUDA 12.8 has version 12080 and is release 128. */
static int release_of(int version)
{
    return version / 1000 * 10 + MIN(version % 1000 / 10, 9);
}

/* A function that a release has replaced never comes back, so a binary search finds the next. */
static void add_all_versions(struct look_up look_up, int newest)
{
    const void *last = add_as_of(look_up, newest);

    for (int low = release_of(OLDEST_VERSION), high; low < newest; low = high) {
        const void *current = add_as_of(look_up, low);

        if (last && current == last)
            return;
        for (high = last ? newest : low + 1; high > low + 1;) {
            int middle = (low + high) / 2;

            if (add_as_of(look_up, middle) == current)
                low = middle;
            else
                high = middle;
        }
    }
}

/* The runtime gets its pointers from cuGetProcAddress, which need not return what is exported. */
static void add_looked_up(const char *name, int newest)
{
    for (int flags = DRIVER_FIND_LEGACY_STREAM; flags <= DRIVER_FIND_PER_THREAD_STREAM; flags++)
        add_all_versions((struct look_up){name, flags}, release_of(newest));
}

bool entries_init(const struct own_wrappers *wrappers)
{
    void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    bool has_launch = false;
    int newest = 0;

    own_wrappers = wrappers;
    dl_iterate_phdr(add_driver, NULL);
    real_dlsym = libc ? dlsym(libc, "dlsym") : NULL;
    add((struct entry){.name = "dlsym", .role = ROLE_DLSYM}, (void *)real_dlsym);
    add((struct entry){.name = "_exit", .role = ROLE_EXIT}, libc ? dlsym(libc, "_exit") : NULL);
    driver.DriverGetVersion(&newest);
    for (struct entry *entry = entries, *end = entries + entry_count; entry < end; entry++) {
        void *global = dlsym(RTLD_DEFAULT, entry->name);
        char base_name[128] = "";

        entry->is_ambiguous = global && global != entry->real;
        has_launch |= entry->role == ROLE_LAUNCH;
        memcpy(base_name, entry->name, MIN(strcspn(entry->name, "_"), sizeof base_name - 1));
        if (is_wrapped(entry->name) && !entry->is_per_thread)
            add_looked_up(base_name, newest);
    }
    dlerror(); /* or the program might take our failed look-ups for its own */
    return has_launch;
}
