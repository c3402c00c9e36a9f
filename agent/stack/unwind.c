#include "agent/stack/unwind.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "agent/base/memory.h"
#include "common/base.h"
#include "common/hash.h"

#if defined(__aarch64__)
#define ADDRESS_MASK 0xffffffffffffU /* without the pointer-authentication bits */
#else
#define ADDRESS_MASK UINTPTR_MAX
#endif

#define SURELY_STACK_BYTES (64U << 20) /* the kernel maps nothing else so near the main stack */

enum {
    SMALLEST_PAGE = 4096,
    MOST_GUESSES = 64, /* at a frame pointer */
};

struct object_search {
    uintptr_t address;
    struct unwind_rule rule;
};

/* glibc 2.35 and later can find an object without taking the loader's lock. */
#ifdef DLFO_EH_SEGMENT_TYPE
static int (*find_object)(void *address, struct dl_find_object *result);
#endif

void unwind_init(void)
{
#ifdef DLFO_EH_SEGMENT_TYPE
    find_object = dlsym(RTLD_DEFAULT, "_dl_find_object");
#endif
}

void unwinder_reset(struct unwinder *unwinder)
{
    unwinder->stack_bottom = unwinder->stack_top = 0;
}

/* glibc would read /proc/self/maps for this, which in a large program takes 25 ms. */
static void find_main_stack(uintptr_t *bottom, uintptr_t *top)
{
    extern void *__libc_stack_end; // NOLINT(bugprone-reserved-identifier): the loader names it
    struct rlimit limit = {0};

    getrlimit(RLIMIT_STACK, &limit);
    *top = (uintptr_t)__libc_stack_end;
    *bottom = *top - MIN(limit.rlim_cur, SURELY_STACK_BYTES);
}

void unwind_find_stack(uintptr_t *bottom, uintptr_t *top)
{
    pthread_attr_t attributes;
    void *start;
    size_t size;

    if (gettid() == getpid()) {
        find_main_stack(bottom, top);
        return;
    }
    *bottom = *top = 1;
    if (pthread_getattr_np(pthread_self(), &attributes))
        return;
    if (!pthread_attr_getstack(&attributes, &start, &size)) {
        *bottom = (uintptr_t)start;
        *top = (uintptr_t)start + size;
    }
    pthread_attr_destroy(&attributes);
}

static int search_object(struct dl_phdr_info *object, size_t size, void *context)
{
    struct object_search *search = context;

    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD &&
            search->address - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz) {
            search->rule = cfi_rule(object, search->address);
            return true;
        }
    }
    return false;
}

#ifdef DLFO_EH_SEGMENT_TYPE
/* Returns false if only the loader knows where the object's program headers are. */
static bool search_without_lock(struct object_search *search)
{
    struct dl_find_object found;
    ElfW(Ehdr) header;

    if (find_object((void *)search->address, &found))
        return true;
    if (peek(&header, found.dlfo_map_start, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phoff > SMALLEST_PAGE ||
        header.e_phoff + header.e_phnum * sizeof(ElfW(Phdr)) > SMALLEST_PAGE)
        return false;

    struct dl_phdr_info object = {
        .dlpi_addr = found.dlfo_link_map->l_addr,
        .dlpi_phdr = (const void *)((const char *)found.dlfo_map_start + header.e_phoff),
        .dlpi_phnum = header.e_phnum,
    };
    return search_object(&object, sizeof object, search);
}
#endif

static struct unwind_rule find_rule(uintptr_t address)
{
    struct object_search search = {address, {.base = CFA_UNKNOWN}};

#ifdef DLFO_EH_SEGMENT_TYPE
    if (find_object && search_without_lock(&search))
        return search.rule;
#endif
    dl_iterate_phdr(search_object, &search);
    return search.rule;
}

/* A rule that outlives its library can spoil a stack, but no more: every read is checked. */
static struct unwind_rule rule_at(struct unwinder *unwinder, uintptr_t address)
{
    /* For generated code, which has no call-frame information but mostly keeps frame pointers. */
    static const struct unwind_rule frame_pointer = {16, -16, -8, CFA_FROM_FP};
    struct cached_rule *set = unwinder->cache[hash_mix(address, 0) % COUNT_OF(unwinder->cache)];

    if (set[0].address == address)
        return set[0].rule;
    if (set[1].address == address)
        return set[1].rule;

    set[1] = set[0];
    set[0] = (struct cached_rule){address, find_rule(address)};
    if (set[0].rule.base == CFA_UNKNOWN)
        set[0].rule = frame_pointer;
    return set[0].rule;
}

/* `live` is the lowest address of the thread's stack that is known to be mapped. */
__attribute__((no_sanitize("address", "thread"))) static bool
read_word(const struct unwinder *unwinder, uintptr_t live, uintptr_t address, uintptr_t *word)
{
    if (!address || address % sizeof *word)
        return false;
    if (unwinder->copy) {
        size_t index = (address - unwinder->copy->start) / sizeof *word;

        if (index < unwinder->copy->count)
            *word = unwinder->copy->words[index];
        return index < unwinder->copy->count;
    }
    if (address >= live && address < unwinder->stack_top) {
        *word = *(const uintptr_t *)address;
        return true;
    }
    return peek(word, (const void *)address, sizeof *word) == sizeof *word; /* a fibre's stack */
}

static bool step_out(struct unwinder *unwinder, uintptr_t live, struct registers *registers)
{
    struct unwind_rule rule = rule_at(unwinder, registers->pc - 1);
    uintptr_t cfa = (rule.base == CFA_FROM_SP ? registers->sp : registers->fp) +
                    (uintptr_t)(intptr_t)rule.cfa_offset;
    uintptr_t saved_fp = cfa + (uintptr_t)(intptr_t)rule.fp_offset;

    if (rule.base == CFA_SAVED_AT_FP) {
        saved_fp = registers->fp;
        if (!read_word(unwinder, live, cfa, &cfa))
            return false;
    }
    if (rule.base == CFA_OUTERMOST || cfa <= registers->sp)
        return false;
    registers->sp = cfa;
    if ((rule.fp_offset || rule.base == CFA_SAVED_AT_FP) &&
        !read_word(unwinder, live, saved_fp, &registers->fp))
        return false;
    if (!read_word(unwinder, live, cfa + (uintptr_t)(intptr_t)rule.return_offset, &registers->pc))
        return false;
    registers->pc &= ADDRESS_MASK;
    return registers->pc > 1;
}

size_t unwind_from(struct unwinder *unwinder, struct registers registers,
                   struct native_frame *frames, size_t capacity)
{
    uintptr_t live = registers.sp >= unwinder->stack_bottom ? registers.sp : UINTPTR_MAX;
    size_t count = 0;

    for (bool more = true; more && count < capacity; count++) {
        frames[count].address = registers.pc;
        more = step_out(unwinder, live, &registers);
        frames[count].top = registers.sp;
    }
    return count;
}

__attribute__((noinline)) size_t unwind(struct unwinder *unwinder, struct native_frame *frames,
                                        size_t capacity)
{
    /* Asking for the frame address gives this function a frame pointer, with the caller's at it. */
    const uintptr_t *frame = __builtin_frame_address(0);
    struct registers registers = {(uintptr_t)__builtin_return_address(0) & ADDRESS_MASK,
                                  (uintptr_t)__builtin_dwarf_cfa(), frame[0]};

    if (!unwinder->stack_top)
        unwind_find_stack(&unwinder->stack_bottom, &unwinder->stack_top);
    return unwind_from(unwinder, registers, frames, capacity);
}

/* Whether a walk from here ends at the thread's first function, or is too long to tell. */
static bool leads_out(struct unwinder *unwinder, struct registers registers, size_t capacity)
{
    size_t steps = 0;

    while (steps < capacity && step_out(unwinder, 0, &registers))
        steps++;
    return steps == capacity ||
           (steps && rule_at(unwinder, registers.pc - 1).base == CFA_OUTERMOST);
}

/*
 * A function that keeps a frame pointer has its return address at a fixed distance from it. So the
 * guess is the lowest place from which the rest of the stack can be walked. 0 if there is none.
 */
static uintptr_t guess_fp(struct unwinder *unwinder, struct registers registers, size_t capacity)
{
    const struct stack_copy *copy = unwinder->copy;
    struct unwind_rule rule = rule_at(unwinder, registers.pc - 1);
    uintptr_t distance =
        (uintptr_t)(intptr_t)rule.cfa_offset + (uintptr_t)(intptr_t)rule.return_offset;
    uintptr_t size = copy->count * sizeof(uintptr_t), word;
    int guesses = 0;

    for (registers.fp = registers.sp;
         guesses < MOST_GUESSES && read_word(unwinder, 0, registers.fp + distance, &word);
         registers.fp += sizeof word) {
        if (word < SMALLEST_PAGE || word - copy->start < size)
            continue;
        guesses++;
        if (find_rule((word & ADDRESS_MASK) - 1).base != CFA_UNKNOWN &&
            leads_out(unwinder, registers, capacity))
            return registers.fp;
    }
    return 0;
}

size_t unwind_copy(struct unwinder *unwinder, const struct stack_copy *copy, uintptr_t pc,
                   struct native_frame *frames, size_t capacity)
{
    struct registers registers = {pc, copy->start, 0};
    bool has_guessed = false;
    size_t count = 0;

    unwinder->copy = copy;
    for (bool more = true; more && count < capacity; count++) {
        if (!registers.fp && !has_guessed &&
            rule_at(unwinder, registers.pc - 1).base == CFA_FROM_FP) {
            registers.fp = guess_fp(unwinder, registers, capacity);
            has_guessed = true;
        }
        frames[count].address = registers.pc;
        more = step_out(unwinder, 0, &registers);
        frames[count].top = registers.sp;
    }
    unwinder->copy = NULL;
    return count;
}
