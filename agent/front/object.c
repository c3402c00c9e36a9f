#include "agent/front/object.h"

#include <string.h>

#include "common/base.h"

/* The loader makes these addresses absolute, except in a dynamic section that is read-only. */
static const void *address_of(const struct dl_phdr_info *info, const ElfW(Dyn) * entry)
{
    return (const void *)(entry->d_un.d_ptr +
                          (entry->d_un.d_ptr < info->dlpi_addr ? info->dlpi_addr : 0));
}

/* The table gives no count: the last symbol ends the chain that starts highest. */
static size_t count_gnu_symbols(const uint32_t *table)
{
    uint32_t bucket_count = table[0], first = table[1], last = 0;
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    const uint32_t *chains = buckets + bucket_count;

    for (uint32_t i = 0; i < bucket_count; i++)
        last = MAX(last, buckets[i]);
    if (last < first)
        return first;
    while (!(chains[last - first] & 1))
        last++;
    return last + 1;
}

static const ElfW(Dyn) * dynamic_section(const struct dl_phdr_info *info)
{
    for (int i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
            return (const void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
    return NULL;
}

struct object object_read(const struct dl_phdr_info *info)
{
    struct object object = {.info = info, .soname = basename(info->dlpi_name)};
    const ElfW(Dyn) *soname = NULL;

    for (const ElfW(Dyn) *entry = dynamic_section(info); entry && entry->d_tag; entry++) {
        if (entry->d_tag == DT_SYMTAB)
            object.symbols = address_of(info, entry);
        else if (entry->d_tag == DT_STRTAB)
            object.strings = address_of(info, entry);
        else if (entry->d_tag == DT_JMPREL)
            object.calls = address_of(info, entry);
        else if (entry->d_tag == DT_PLTRELSZ)
            object.call_count = entry->d_un.d_val / sizeof *object.calls;
        else if (entry->d_tag == DT_SONAME)
            soname = entry;
    }
    if (!object.symbols || !object.strings || !object.calls)
        object.call_count = 0;
    if (soname && object.strings)
        object.soname = object.strings + soname->d_un.d_val;
    return object;
}

size_t object_count_symbols(const struct object *object)
{
    const ElfW(Dyn) *entry =
        object->symbols && object->strings ? dynamic_section(object->info) : NULL;

    for (; entry && entry->d_tag; entry++) {
        if (entry->d_tag == DT_GNU_HASH)
            return count_gnu_symbols(address_of(object->info, entry));
        if (entry->d_tag == DT_HASH)
            return ((const uint32_t *)address_of(object->info, entry))[1];
    }
    return 0;
}

bool object_has(const struct object *object, ElfW(Word) type, uintptr_t address)
{
    const struct dl_phdr_info *info = object->info;

    for (const ElfW(Phdr) *each = info->dlpi_phdr; each < info->dlpi_phdr + info->dlpi_phnum;
         each++)
        if (each->p_type == type && address - (info->dlpi_addr + each->p_vaddr) < each->p_memsz)
            return true;
    return false;
}
