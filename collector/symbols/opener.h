/*
 * The helper that opens ELF files for the symbol reader (reader.h), which can open none. It keeps
 * the collector's right to look into other users' processes, and so parses nothing.
 *
 * Its first packet brings its socket to the reader. Each later one is a struct module_offer.
 */
#pragma once

#include "collector/symbols/mapping.h"

#define SYMBOL_OPENER "gputap-opener"

enum {
    MAX_MODULES = 4096
};

/* From the collector, with a descriptor of the process's root. The file is opened at once. */
struct module_offer {
    uint64_t module;
    struct mapped_file file;
};

/*
 * From the reader: for the module's own file if the path is empty, or else for a debug file in its
 * process's root. The answer is the module's path, with a descriptor if there is such a file.
 */
struct file_request {
    uint32_t module;
    char path[PATH_MAX];
};
