#include "agent/front/repoint.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/base/log.h"
#include "agent/base/memory.h"
#include "agent/base/state.h"
#include "agent/front/entries.h"

/* Bits of an entry in /proc/self/pagemap. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

#define FORK_PATIENCE_NS (2 * NS_PER_S)

enum {
    PAGES_AT_ONCE = 2048,
    BYTES_AT_ONCE = 64 << 10, /* a whole number of pages on any machine */
    ATTEMPTS = 8,
    KNOWN_PAGE_BITS = 1 << 18,
};

enum extent {
    EVERY_PAGE,
    KNOWN_PAGES, /* and new objects */
    NEW_OBJECTS,
};

/* One pass over the loaded objects. */
struct pass {
    enum coverage coverage;
    enum extent extent;
    unsigned long long loads; /* the loader's count, while no object was half loaded */
    bool is_spoilt;           /* that count has changed since */
    size_t objects_left;
    bool is_object_new;
    int pagemap;
    uint64_t changed, bytes_read, ns;
};

/* Guarded by the loader's lock. */
static struct {
    enum coverage coverage;
    uint8_t known_pages[KNOWN_PAGE_BITS / 8]; /* a bit for each that had a pointer, by a hash */
    uint64_t pages[PAGES_AT_ONCE];
    const void *words[BYTES_AT_ONCE / sizeof(void *)];
} scan;

static _Atomic unsigned long long loads_seen;
static _Atomic uint64_t late_finds;
static atomic_bool is_covering, has_seen_triton;
static struct pass last_pass;
static size_t page_bytes;

/* A child that was forked while the worker held the loader's lock could never load anything. */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pthread_t forking_thread;

static void before_fork(void)
{
    struct timespec until = to_timespec(clock_ns(CLOCK_REALTIME) + FORK_PATIENCE_NS);

    if (!agent.forked && pthread_mutex_timedlock(&fork_lock, &until) == 0)
        forking_thread = pthread_self();
}

static void after_fork(void)
{
    if (pthread_equal(forking_thread, pthread_self())) {
        forking_thread = 0;
        pthread_mutex_unlock(&fork_lock);
    }
}

int repoint_init(void)
{
    page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    return -pthread_atfork(before_fork, after_fork, after_fork);
}

/* Adds 0 to the word, atomically; the kernel fails where the program would have crashed. */
static bool is_writable(const void **slot)
{
    uint32_t nobody = 0;

    return syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, slot,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

__attribute__((no_sanitize("address", "thread"))) static bool
exchange(const struct object *object, const void **slot, const void *old, const void *new)
{
    void *page = (void *)((uintptr_t)slot & ~(page_bytes - 1));
    bool is_protected = !is_writable(slot);

    if (is_protected && (!object_has(object, PT_GNU_RELRO, (uintptr_t)slot) ||
                         mprotect(page, page_bytes, PROT_READ | PROT_WRITE)))
        return false;

    bool is_done =
        __atomic_compare_exchange_n(slot, &old, new, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    if (is_protected)
        mprotect(page, page_bytes, PROT_READ);
    return is_done;
}

static size_t known_bit(uintptr_t page)
{
    return page % KNOWN_PAGE_BITS;
}

static bool is_covered(const struct entry *entry, enum coverage coverage)
{
    return coverage >= (entry->role == ROLE_CHEAP   ? COVER_ALL
                        : entry->role == ROLE_DLSYM ? COVER_DLSYM
                                                    : COVER_WORK);
}

static void set_slot(struct pass *pass, const struct object *object, const void **slot,
                     const void *old, const struct entry *entry)
{
    const void *new = is_covered(entry, pass->coverage) ? stub_of(entry) : entry->real;
    size_t bit = known_bit((uintptr_t)slot / page_bytes);

    scan.known_pages[bit / 8] |= 1 << bit % 8;
    if (new == old || !exchange(object, slot, old, new))
        return;
    pass->changed++;
    late_finds += new != entry->real &&is_covered(entry, scan.coverage);
}

__attribute__((no_sanitize("address", "thread"))) static void
scan_words(struct pass *pass, const struct object *object, uintptr_t start, size_t size)
{
    const void **slots = (const void **)start;
    size_t count = peek(scan.words, slots, size) / sizeof *slots;
    const void *const *words = peek_works() ? scan.words : slots;

    pass->bytes_read += size;
    for (size_t i = 0; i < (peek_works() ? count : size / sizeof *slots); i++) {
        const void *word = words[i];
        const struct entry *entry = may_be_entry(word) ? entry_at(word) : NULL;

        if (entry)
            set_slot(pass, object, &slots[i], word, entry);
    }
}

/* Only a page that has been written to can hold an address. Most of a library's never are. */
static bool may_be_written(uint64_t page)
{
    return page & PAGE_SWAPPED || (page & (PAGE_PRESENT | PAGE_OF_FILE)) == PAGE_PRESENT;
}

static void scan_pages(struct pass *pass, const struct object *object, uintptr_t start,
                       uintptr_t end)
{
    size_t first = start / page_bytes, count = howmany(end, page_bytes) - first;
    ssize_t size = (ssize_t)(count * sizeof *scan.pages);

    if (pass->extent == KNOWN_PAGES && !pass->is_object_new) {
        for (size_t page = 0; page < count; page++) {
            size_t bit = known_bit(first + page);
            scan.pages[page] = scan.known_pages[bit / 8] >> bit % 8 & 1 ? PAGE_PRESENT : 0;
        }
    } else if (pread(pass->pagemap, scan.pages, (size_t)size,
                     (off_t)(first * sizeof *scan.pages)) != size) {
        for (size_t page = 0; page < count; page++)
            scan.pages[page] = PAGE_PRESENT;
    }
    for (size_t page = 0, run; page < count; page += run ?: 1) {
        for (run = 0; page + run < count && run < BYTES_AT_ONCE / page_bytes; run++)
            if (!may_be_written(scan.pages[page + run]))
                break;

        uintptr_t from = MAX((first + page) * page_bytes, start);
        if (run)
            scan_words(pass, object, from, MIN((first + page + run) * page_bytes, end) - from);
    }
}

/* Until its first call, a lazily bound function's slot leads back into its own object. */
__attribute__((no_sanitize("address", "thread"))) static void
bind_calls(struct pass *pass, const struct object *object)
{
    for (const ElfW(Rela) *call = object->calls; call < object->calls + object->call_count;
         call++) {
        const ElfW(Sym) *symbol = &object->symbols[ELF64_R_SYM(call->r_info)];
        const void **slot = (const void **)(object->info->dlpi_addr + call->r_offset);

        if (!ELF64_R_SYM(call->r_info) || !object_has(object, PT_LOAD, (uintptr_t)*slot) ||
            symbol->st_shndx != SHN_UNDEF)
            continue;

        const struct entry *entry = entry_named(object->strings + symbol->st_name);
        if (entry && is_covered(entry, pass->coverage))
            set_slot(pass, object, slot, *slot, entry);
    }
}

static bool is_named(const struct object *object, const char *prefix)
{
    return strncmp(object->soname, prefix, strlen(prefix)) == 0;
}

/* The driver's and CUPTI's own calls must never wait for the agent. */
static bool is_exempt(const struct object *object)
{
    static const char *const prefixes[] = {"libcuda.so",      "libcupti", "libnvperf", "libnvidia-",
                                           "libcudadebugger", "ld-linux", "linux-vdso"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (is_named(object, prefixes[i]))
            return true;
    return object_has(object, PT_LOAD, (uintptr_t)&scan);
}

static void scan_object(struct pass *pass, const struct object *object)
{
    const struct dl_phdr_info *info = object->info;
    size_t stride = PAGES_AT_ONCE * page_bytes;

    bind_calls(pass, object);
    for (const ElfW(Phdr) *each = info->dlpi_phdr; each < info->dlpi_phdr + info->dlpi_phnum;
         each++) {
        uintptr_t start = roundup(info->dlpi_addr + each->p_vaddr, sizeof(void *));
        uintptr_t end = info->dlpi_addr + each->p_vaddr + each->p_memsz;

        for (; each->p_type == PT_LOAD && each->p_flags & PF_W && start < end;
             start = (start / stride + 1) * stride)
            scan_pages(pass, object, start, MIN((start / stride + 1) * stride, end));
    }
}

static int count_object(struct dl_phdr_info *info, size_t size, void *count)
{
    (void)info;
    (void)size;
    ++*(size_t *)count;
    return 0;
}

/* The loader lists objects in the order in which it loaded them. */
static bool is_next_object_new(struct pass *pass)
{
    return pass->objects_left-- <= pass->loads - loads_seen;
}

static int note_if_new(struct dl_phdr_info *info, size_t size, void *context)
{
    struct pass *pass = context;

    (void)size;
    if (is_next_object_new(pass)) {
        struct object object = object_read(info);

        if (is_named(&object, "libcupti"))
            entries_add_cupti(&object);
        if (is_named(&object, "libc10"))
            entries_add_pytorch(&object);
        if (is_named(&object, "libtriton") || is_named(&object, "libproton"))
            has_seen_triton = true;
    }
    return 0;
}

static int scan_if_due(struct dl_phdr_info *info, size_t size, void *context)
{
    struct pass *pass = context;

    (void)size;
    pass->is_object_new = is_next_object_new(pass);
    if (pass->is_object_new || pass->extent != NEW_OBJECTS) {
        struct object object = object_read(info);

        if (!is_exempt(&object))
            scan_object(pass, &object);
    }
    return 0;
}

static void for_each_object(struct pass *pass,
                            int (*function)(struct dl_phdr_info *, size_t, void *))
{
    dl_iterate_phdr(count_object, &pass->objects_left);
    dl_iterate_phdr(function, pass);
}

/* The loader's lock is recursive, so this holds it over the whole pass. */
static int run_pass(struct dl_phdr_info *first, size_t size, void *context)
{
    struct pass *pass = context;

    (void)size;
    pass->is_spoilt = first->dlpi_adds != pass->loads;
    if (pass->extent == NEW_OBJECTS)
        pass->coverage = scan.coverage;
    if (pass->is_spoilt || (pass->extent == NEW_OBJECTS && !pass->coverage))
        return 1;
    is_covering = true; /* the first pointers that change may be called at once */
    pass->pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    for_each_object(pass, note_if_new);
    for_each_object(pass, scan_if_due);
    if (pass->pagemap >= 0)
        close(pass->pagemap);
    scan.coverage = pass->coverage;
    is_covering = pass->coverage;
    loads_seen = pass->loads;
    return 1;
}

static int read_loads(struct dl_phdr_info *first, size_t size, void *loads)
{
    (void)size;
    *(unsigned long long *)loads = first->dlpi_adds;
    return 1;
}

static void iterate(int (*function)(struct dl_phdr_info *, size_t, void *), void *context,
                    bool guards_forks)
{
    if (guards_forks)
        pthread_mutex_lock(&fork_lock);
    dl_iterate_phdr(function, context);
    if (guards_forks)
        pthread_mutex_unlock(&fork_lock);
}

/*
 * The loader lists an object before it has relocated it. Any dlopen waits for one that is under
 * way, so if the count of loads is the same before and after, every listed object is complete.
 */
static bool try_pass(struct pass *pass, bool is_worker)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        iterate(read_loads, &pass->loads, is_worker);
        if (pass->extent == NEW_OBJECTS && pass->loads == loads_seen)
            return true;

        void *program = dlopen(NULL, RTLD_LAZY);
        if (program)
            dlclose(program);
        iterate(run_pass, pass, is_worker);
        if (!pass->is_spoilt)
            return true;
    }
    return false;
}

bool repoint_all(enum coverage coverage, bool only_known_pages)
{
    uint64_t start = now_ns();

    last_pass = (struct pass){coverage, only_known_pages ? KNOWN_PAGES : EVERY_PAGE, .pagemap = -1};

    bool is_done = try_pass(&last_pass, true);
    last_pass.ns = now_ns() - start;
    return is_done;
}

void repoint_new_objects(bool is_worker)
{
    int saved_errno = errno, cancel_state;

    if (!is_covering)
        return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    try_pass(&(struct pass){.extent = NEW_OBJECTS}, is_worker);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

bool repoint_has_seen_triton(void)
{
    return has_seen_triton;
}

uint64_t repoint_late_finds(void)
{
    return late_finds;
}

void repoint_describe(void)
{
    log_debug("the front is in place: %llu pointers changed, after reading %.1f MB in %.1f ms",
              (unsigned long long)last_pass.changed, (double)last_pass.bytes_read / (1 << 20),
              to_seconds(last_pass.ns) * 1e3);
}
