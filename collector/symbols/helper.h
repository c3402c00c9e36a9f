/*
 * The process that reads the profiled programs' ELF files. Those may hold anything, so it has no
 * privileges, cannot open files by itself, and may crash or be killed at no cost to the collector.
 */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

/* The first request for a module comes with two descriptors: its file and its process's root. */
struct symbol_request {
    uint32_t module;
    uint64_t offset;
    char path[PATH_MAX]; /* sent only with the descriptors */
};

/* A reply is a byte of padding, then for each function: line (4 bytes), name, NUL, file, NUL. */
enum {
    SYMBOL_REPLY_MAX = 32768,
    SYMBOL_TEXT_MAX = 4096,
    MAX_MODULES = 4096,
};

/* Returns the helper's PID and sets `socket`, or returns -errno. */
pid_t helper_start(int *socket);

int helper_send(int socket, const struct symbol_request *request, const int files[2]);
