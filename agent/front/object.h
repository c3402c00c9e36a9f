/* A loaded ELF object's dynamic symbols and its table of calls into other objects. */
#pragma once

#include <link.h>
#include <stdbool.h>

struct object {
    const struct dl_phdr_info *info;
    const char *soname; /* or else its file's name */
    const ElfW(Sym) * symbols;
    const char *strings;
    const ElfW(Rela) * calls; /* the relocations of its PLT */
    size_t call_count;
};

/* The object must be fully loaded. What it lacks is left empty. */
struct object object_read(const struct dl_phdr_info *info);

size_t object_count_symbols(const struct object *object);

/* Whether the address is in a segment of this type, such as PT_LOAD. */
bool object_has(const struct object *object, ElfW(Word) type, uintptr_t address);
