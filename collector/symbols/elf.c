#include "collector/symbols/elf.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "collector/util/vec.h"

enum {
    LONGEST_BUILD_ID = 64
};

/* A function by its name, or a compilation unit by its offset. */
struct span {
    uint64_t start, end;
    const char *name;
    Dwarf_Off unit;
};

struct spans {
    VEC_FIELDS(struct span);
};

/* Modules are never closed: they go with the helper process. */
struct elf_module {
    Elf *elf;
    Dwarf *dwarf;
    struct spans functions, units;
};

static Elf *open_elf(int fd)
{
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);

    if (elf)
        elf_cntl(elf, ELF_C_FDREAD);
    if (fd >= 0)
        close(fd);
    return elf;
}

static bool same_build(Elf *a, Elf *b)
{
    const void *first, *second;
    ssize_t size = dwelf_elf_gnu_build_id(a, &first);

    return size <= 0 ||
           (size == dwelf_elf_gnu_build_id(b, &second) && memcmp(first, second, (size_t)size) == 0);
}

/* Frees the path. */
static Elf *try_debug_file(Elf *elf, const struct file_source *files, char *path)
{
    Elf *debug = open_elf(files->open(files->context, path));

    free(path);
    if (debug && same_build(elf, debug))
        return debug;
    elf_end(debug);
    return NULL;
}

static Elf *find_debug_file(Elf *elf, const struct file_source *files, const char *path)
{
    const uint8_t *id;
    ssize_t size = dwelf_elf_gnu_build_id(elf, (const void **)&id);
    char hex[2 * LONGEST_BUILD_ID + 1];
    GElf_Word checksum;
    const char *link = dwelf_elf_gnu_debuglink(elf, &checksum);
    int directory = (int)(basename(path) - path);
    Elf *debug = NULL;

    if (size >= 2 && size <= LONGEST_BUILD_ID) {
        for (ssize_t i = 0; i < size; i++)
            snprintf(hex + 2 * i, 3, "%02x", id[i]);
        debug = try_debug_file(elf, files,
                               format_text("/usr/lib/debug/.build-id/%.2s/%s.debug", hex, hex + 2));
    }
    if (!debug && link)
        debug = try_debug_file(elf, files, format_text("%.*s%s", directory, path, link));
    if (!debug && link)
        debug = try_debug_file(elf, files, format_text("%.*s.debug/%s", directory, path, link));
    if (!debug && link)
        debug =
            try_debug_file(elf, files, format_text("/usr/lib/debug%.*s%s", directory, path, link));
    return debug;
}

static void add_functions(struct spans *functions, Elf *elf)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Sym symbol;
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;

        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 0; data && i < INT_MAX && gelf_getsym(data, i, &symbol); i++) {
            if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !symbol.st_size || !symbol.st_shndx)
                continue;
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
            if (name)
                vec_push(functions,
                         (struct span){symbol.st_value, symbol.st_value + symbol.st_size, name, 0});
        }
    }
}

/* From the units themselves, since clang leaves out the index that libdw would use. */
static void add_units(struct spans *units, Dwarf *dwarf)
{
    Dwarf_Die die;

    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;)
            if (start) /* 0 is code that the linker dropped */
                vec_push(units, (struct span){start, end, NULL, dwarf_dieoffset(&die)});
    }
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return ORDER(a->start, b->start);
}

static const struct span *find_span(const struct spans *spans, uint64_t address)
{
    size_t low = 0, high = spans->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (spans->at[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address < spans->at[low - 1].end ? &spans->at[low - 1] : NULL;
}

struct elf_module *elf_module_open(int fd, const char *path, const struct file_source *files)
{
    struct elf_module *module = allocate(1, sizeof *module);

    elf_version(EV_CURRENT);
    module->elf = open_elf(fd);
    if (!module->elf)
        return module;
    add_functions(&module->functions, module->elf);
    module->dwarf = dwarf_begin_elf(module->elf, DWARF_C_READ, NULL);

    Elf *debug = module->dwarf ? NULL : find_debug_file(module->elf, files, path);
    if (debug) {
        add_functions(&module->functions, debug);
        module->dwarf = dwarf_begin_elf(debug, DWARF_C_READ, NULL);
    }
    if (module->dwarf)
        add_units(&module->units, module->dwarf);
    vec_sort(&module->functions, compare_spans);
    vec_sort(&module->units, compare_spans);
    return module;
}

static bool to_address(Elf *elf, uint64_t offset, uint64_t *address)
{
    GElf_Phdr segment;

    for (int i = 0; elf && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
            *address = offset - segment.p_offset + segment.p_vaddr;
            return true;
        }
    }
    return false;
}

struct source {
    const char *file;
    int line;
};

static const char *name_of(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));

    return name ?: dwarf_diename(die);
}

static struct source call_site(Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file = 0, line = 0;
    Dwarf_Files *files;

    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ||
        dwarf_getsrcfiles(unit, &files, NULL))
        return (struct source){0};
    return (struct source){dwarf_filesrc(files, file, NULL, NULL), (int)line};
}

/* Returns the source line in the function that holds them all. */
static struct source visit_inlined(Dwarf_Die *unit, uint64_t address, symbol_visitor *visit,
                                   void *context)
{
    Dwarf_Line *line = dwarf_getsrc_die(unit, address);
    struct source source = {dwarf_linesrc(line, NULL, NULL), 0};
    Dwarf_Die *innermost = NULL, *scopes = NULL;
    int count = 0;

    dwarf_lineno(line, &source.line);
    /* The first call follows an inlined function to its definition; the second, to its callers. */
    if (dwarf_getscopes(unit, address, &innermost) > 0)
        count = dwarf_getscopes_die(innermost, &scopes);
    for (int i = 0; i < count && dwarf_tag(&scopes[i]) != DW_TAG_subprogram; i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        if (name_of(&scopes[i]))
            visit(context, name_of(&scopes[i]), source.file, (unsigned)source.line);
        source = call_site(unit, &scopes[i]);
    }
    free(innermost);
    free(scopes);
    return source;
}

void elf_module_lookup(struct elf_module *module, uint64_t offset, symbol_visitor *visit,
                       void *context)
{
    struct source source = {0};
    uint64_t address;
    Dwarf_Die die;

    if (!to_address(module->elf, offset, &address))
        return;

    const struct span *function = find_span(&module->functions, address);
    const struct span *unit = find_span(&module->units, address);
    if (unit && dwarf_offdie(module->dwarf, unit->unit, &die))
        source = visit_inlined(&die, address, visit, context);
    if (function)
        visit(context, function->name, source.file, (unsigned)source.line);
}
