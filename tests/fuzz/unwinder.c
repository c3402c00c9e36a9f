/*
 * libFuzzer target: the unwinder, on any unwind tables, stack and registers. It must not fault, and
 * must find the same frames however it finds the library.
 */
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "agent/stack/unwind.h"
#include "common/base.h"
#include "tests/fuzz/arena.h"

/* A library whose code cannot be read, then the thread's stack, and in page 6 a fibre's. */
enum {
    HEADERS_PAGE = 0,
    CODE_PAGE = 1,
    TABLES_PAGE = 2,
    STACK_PAGE = 4,
    MOST_FRAMES = 32,
};

struct settings {
    uint32_t tables;  /* the offset of .eh_frame_hdr in the library */
    uint32_t headers; /* odd: the program headers are not in the first page, as after patchelf */
    struct registers registers;
};

struct library {
    Elf64_Ehdr header;
    Elf64_Phdr segments[4];
};

static struct library *const library = (struct library *)ARENA;
static bool can_find; /* as from glibc 2.35 on */

int mock_dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context);

int mock_dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context)
{
    struct dl_phdr_info object = {ARENA, "library", library->segments,
                                  .dlpi_phnum = COUNT_OF(library->segments)};

    return visit(&object, sizeof object, context);
}

#ifdef DLFO_EH_SEGMENT_TYPE
static int find_object(void *address, struct dl_find_object *result)
{
    static struct link_map map = {.l_addr = ARENA};

    *result = (struct dl_find_object){
        .dlfo_map_start = library,
        .dlfo_map_end = (void *)arena_page(TABLES_PAGE + 1),
        .dlfo_link_map = &map,
    };
    return (uintptr_t)address - ARENA < (TABLES_PAGE + 1) * PAGE ? 0 : -1;
}
#else
static void *const find_object = NULL;
#endif

void *mock_dlsym(void *handle, const char *name)
{
    (void)handle;
    return can_find && strcmp(name, "_dl_find_object") == 0 ? find_object : NULL;
}

static Elf64_Phdr loaded(unsigned page, unsigned flags)
{
    return (Elf64_Phdr){PT_LOAD, flags, page * PAGE, page * PAGE, .p_memsz = PAGE};
}

/* The loader has used the other segments, so only the place of the tables can be wrong. */
static void load_library(const struct settings *settings)
{
    *library = (struct library){
        {ELFMAG, .e_phnum = COUNT_OF(library->segments), .e_phentsize = sizeof(Elf64_Phdr),
         .e_phoff = settings->headers % 2 ? PAGE : offsetof(struct library, segments)},
        {loaded(HEADERS_PAGE, PF_R), loaded(CODE_PAGE, PF_X), loaded(TABLES_PAGE, PF_R),
         (Elf64_Phdr){PT_GNU_EH_FRAME, PF_R, .p_vaddr = settings->tables}},
    };
}

static void start_afresh(struct unwinder *unwinder, bool finds)
{
    can_find = finds;
    unwind_init();
    memset(unwinder->cache, 0, sizeof unwinder->cache);
    unwinder->stack_bottom = arena_page(STACK_PAGE);
    unwinder->stack_top = arena_page(STACK_PAGE + 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct unwinder unwinder;
    struct native_frame first[MOST_FRAMES], again[MOST_FRAMES];
    struct settings settings;

    arena_fill(data, size, &settings, sizeof settings);
    load_library(&settings);
    start_afresh(&unwinder, false);

    size_t count = unwind_from(&unwinder, settings.registers, first, MOST_FRAMES);
    for (size_t i = 1; i < count; i++)
        if (first[i].top < first[i - 1].top)
            abort();

    start_afresh(&unwinder, true);
    for (int pass = 0; pass < 2; pass++) /* the second takes its rules from the cache */
        if (unwind_from(&unwinder, settings.registers, again, MOST_FRAMES) != count ||
            memcmp(first, again, count * sizeof *first) != 0)
            abort();
    return 0;
}
