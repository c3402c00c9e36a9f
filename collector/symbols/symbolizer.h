/* Has native frames looked up by the helper process, without ever making the collector wait. */
#pragma once

#include <sys/types.h>

#include "collector/util/vec.h"

struct found_symbol {
    const char *function, *file;
    uint32_t line;
};

/* Takes the functions at one frame, innermost first. */
typedef void symbol_sink(void *context, uint32_t frame, const struct found_symbol *symbols,
                         size_t count);

struct symbol_module {
    int files[2]; /* the ELF file and its process's root */
    char *path;
    bool is_known;  /* to the present helper */
    bool is_broken; /* it crashed a helper, or took too long */
};

struct symbol_query {
    uint32_t frame, module;
    uint64_t offset;
};

/* Set `sink` and `context`, and leave the rest zero. */
struct symbolizer {
    symbol_sink *sink;
    void *context;
    pid_t helper;
    int socket;
    VEC(struct symbol_module) modules;
    VEC(struct symbol_query) queries;
    size_t sent, answered;
    uint64_t waiting_since_ns;
    uint64_t failures; /* frames that could not be looked up */
};

/* Takes `file`, and keeps a copy of `root`. Returns the module's id, or -1 past the limit. */
int symbolizer_add_module(struct symbolizer *symbolizer, int file, int root, const char *path);

void symbolizer_ask(struct symbolizer *symbolizer, struct symbol_query query);

/* Sends and receives what it can without blocking. */
void symbolizer_pump(struct symbolizer *symbolizer);

/* Counts the questions that are still open as failures, so that finishing does not wait. */
void symbolizer_abandon(struct symbolizer *symbolizer);

/* Waits a bounded time for the answers that are left, then frees everything but `failures`. */
void symbolizer_finish(struct symbolizer *symbolizer);
