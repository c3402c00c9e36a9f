/*
 * The process that is being injected into, as the injector knows it. None of this is trusted: an
 * address that the process has chosen can lead only into its own memory.
 */
#pragma once

#include "collector/capture/maps.h"
#include "collector/inject/outcome.h"
#include "collector/symbols/libc.h"

#define DRIVER_SONAME "libcuda.so.1"
#define RESTART_ADVICE "restart it with CUDA_INJECTION64_PATH set to libgputap.so"

struct subject {
    pid_t pid;
    int memory; /* it stays with this program, whatever the process execs or the PID becomes */
    struct maps maps;
    struct libc_places libc;
    const struct mapping *libc_code, *loader_code;
    const struct mapping *allocator_code; /* NULL if malloc is the C library's */
    uint64_t system_call;                 /* of the instructions `syscall; ret` */
    uint64_t signal_return;               /* of those that end a signal handler */
    uint64_t main_stack_top;
    struct outcome outcome;
};

/* Set `pid` first. It only reads. Returns 0, or one of the errors in outcome.h. */
int subject_open(struct subject *subject);

/* Keeps the first reason in the outcome, and returns REFUSED. */
PRINTF_LIKE(2) int refuse(struct subject *subject, const char *format, ...);

/* The first returns how many bytes it read. Both ignore the protection of pages. */
size_t subject_read(const struct subject *subject, uint64_t address, void *data, size_t size);
bool subject_write(const struct subject *subject, uint64_t address, const void *data, size_t size);

/* 0 if it cannot be read. */
uint64_t subject_word(const struct subject *subject, uint64_t address);

/* Whether `address` is in the file of `code`, which may be NULL. */
bool subject_is_in(const struct subject *subject, const struct mapping *code, uint64_t address);
