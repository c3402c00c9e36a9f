/*
 * Has native frames looked up by helper processes, without ever making the collector wait. Each
 * mounted device has helpers of its own, so one that hangs holds up only its own files.
 */
#pragma once

#include "collector/symbols/mapping.h"
#include "collector/util/helper.h"
#include "collector/util/vec.h"

struct found_symbol {
    const char *function, *file;
    uint32_t line;
};

/* Takes the functions at one frame, innermost first. */
typedef void symbol_sink(void *context, uint32_t frame, const struct found_symbol *symbols,
                         size_t count);

struct symbol_module {
    struct mapping mapping;
    pid_t pid;
    int root;
    uint32_t lane;
    bool is_offered; /* to the present opener */
    bool is_broken;  /* it crashed a helper, or took too long */
};

struct symbol_query {
    uint32_t frame, module;
    uint64_t offset;
};

/* The helpers and the open queries of one device. */
struct symbol_lane {
    uint64_t device;
    struct helper opener, reader;
    VEC(struct symbol_query) queries;
    size_t sent, answered;
    uint64_t waiting_since_ns;
};

/* Set `sink` and `context`, and leave the rest zero. */
struct symbolizer {
    symbol_sink *sink;
    void *context;
    VEC(struct symbol_module) modules;
    VEC(struct symbol_lane) lanes;
    struct {
        size_t count; /* that are open, in all lanes */
    } queries;
    uint64_t failures; /* frames that could not be looked up, and files that could not be opened */
};

/* Keeps a copy of `root`, the process's. Returns the module's id, or -1 past the limit. */
int symbolizer_add_module(struct symbolizer *symbolizer, const struct mapping *mapping, pid_t pid,
                          int root);

void symbolizer_ask(struct symbolizer *symbolizer, struct symbol_query query);

/* Sends and receives what it can without blocking. */
void symbolizer_pump(struct symbolizer *symbolizer);

/* Counts the questions that are still open as failures, so that finishing does not wait. */
void symbolizer_abandon(struct symbolizer *symbolizer);

/* Waits a bounded time for the answers that are left, then frees everything but `failures`. */
void symbolizer_finish(struct symbolizer *symbolizer);
