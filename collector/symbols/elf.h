/* Function names and source lines from one ELF file. Runs only in the sandbox. */
#pragma once

#include <stdint.h>

struct elf_module;

/* Opens a file of the module's process. Returns a descriptor, or a negative number. */
struct file_source {
    int (*open)(void *context, const char *path);
    void *context;
};

/* Takes `fd`. Separate debug files are asked for in the usual places, and beside `path`. */
struct elf_module *elf_module_open(int fd, const char *path, const struct file_source *files);

/* `file` may be NULL. */
typedef void symbol_visitor(void *context, const char *function, const char *file, unsigned line);

/* Visits the functions at an offset in the file: those that were inlined there first. */
void elf_module_lookup(struct elf_module *module, uint64_t offset, symbol_visitor *visit,
                       void *context);
