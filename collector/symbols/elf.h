/* Function names and source lines from one ELF file. Runs only in the symbolizer's helper. */
#pragma once

#include <stdint.h>

struct elf_module;

/* Takes `fd`. Separate debug files are looked for in the directory `root`, beside `path` too. */
struct elf_module *elf_module_open(int fd, int root, const char *path);

/* `file` may be NULL. */
typedef void symbol_visitor(void *context, const char *function, const char *file, unsigned line);

/* Visits the functions at an offset in the file: those that were inlined there first. */
void elf_module_lookup(struct elf_module *module, uint64_t offset, symbol_visitor *visit,
                       void *context);
