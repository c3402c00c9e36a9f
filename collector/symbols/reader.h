/*
 * The helper that reads symbols from the profiled programs' ELF files. Those may hold anything, so
 * it runs in the sandbox, and gets each file from the opener (opener.h).
 *
 * Its first packet brings its socket to the opener. Each later one is a struct symbol_request.
 */
#pragma once

#include <stdint.h>

#define SYMBOL_READER "gputap-symbols"

struct symbol_request {
    uint64_t module, offset;
};

/*
 * A reply is one byte, which is 1 the first time that a module's file could not be opened. Then for
 * each function: line (4 bytes), name, NUL, file, NUL.
 */
enum {
    SYMBOL_REPLY_MAX = 32768,
    SYMBOL_TEXT_MAX = 4096,
};
