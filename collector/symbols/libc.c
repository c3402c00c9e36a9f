#include "collector/symbols/libc.h"

#include <limits.h>
#include <string.h>

struct wanted {
    const char *name; /* without leading underscores; NULL ends a list */
    uint64_t *address;
};

static void note(const struct wanted *wanted, const char *name, uint64_t address)
{
    for (; name && wanted->name; wanted++)
        if (!*wanted->address && strcmp(name + strspn(name, "_"), wanted->name) == 0)
            *wanted->address = address;
}

static void find_functions(Elf *elf, Elf_Scn *section, const GElf_Shdr *header, uint64_t bias,
                           const struct wanted *wanted)
{
    Elf_Data *symbols = elf_getdata(section, NULL);
    GElf_Sym symbol;

    for (int i = 0; i < INT_MAX && gelf_getsym(symbols, i, &symbol); i++)
        if (symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
            note(wanted, elf_strptr(elf, header->sh_link, symbol.st_name), bias + symbol.st_value);
}

static void find_pointers(Elf *elf, Elf_Scn *section, const GElf_Shdr *header, uint64_t bias,
                          const struct wanted *wanted)
{
    GElf_Shdr symbols_header;
    GElf_Rela relocation;
    GElf_Sym symbol;

    if (!gelf_getshdr(elf_getscn(elf, header->sh_link), &symbols_header))
        return;

    Elf_Data *data = elf_getdata(section, NULL);
    Elf_Data *symbols = elf_getdata(elf_getscn(elf, header->sh_link), NULL);
    for (int i = 0; i < INT_MAX && gelf_getrela(data, i, &relocation); i++)
        if (gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
            note(wanted, elf_strptr(elf, symbols_header.sh_link, symbol.st_name),
                 bias + relocation.r_offset);
}

static bool find_code(Elf *elf, GElf_Phdr *code)
{
    for (int i = 0; gelf_getphdr(elf, i, code); i++)
        if (code->p_type == PT_LOAD && code->p_flags & PF_X)
            return true;
    return false;
}

bool libc_find_places(Elf *elf, uint64_t origin, struct libc_places *places)
{
    const struct wanted functions[] = {{"dlopen", &places->dlopen},
                                       {"dlclose", &places->dlclose},
                                       {"dlsym", &places->dlsym},
                                       {"dlerror", &places->dlerror},
                                       {"pthread_create", &places->pthread_create},
                                       {"pthread_detach", &places->pthread_detach},
                                       {"errno_location", &places->errno_location},
                                       {"munmap", &places->munmap},
                                       {NULL, NULL}};
    const struct wanted pointers[] = {{"environ", &places->environ_pointer},
                                      {"malloc", &places->malloc_pointer},
                                      {"rtld_global", &places->loader_pointer},
                                      {NULL, NULL}};
    GElf_Shdr header;
    GElf_Phdr code;

    *places = (struct libc_places){0};
    if (gelf_getclass(elf) != ELFCLASS64 || !find_code(elf, &code))
        return false;

    uint64_t bias = origin - (code.p_vaddr - code.p_offset);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header))
            continue;
        if (header.sh_type == SHT_DYNSYM)
            find_functions(elf, section, &header, bias, functions);
        else if (header.sh_type == SHT_RELA)
            find_pointers(elf, section, &header, bias, pointers);
    }
    return true;
}
