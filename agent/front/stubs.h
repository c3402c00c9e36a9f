/*
 * The code that repointed pointers lead to: one stub for each entry point, which adds its own
 * number to the call and jumps to wrap_call.
 */
#pragma once

#include <stdint.h>

#define STUB_COUNT 2048
#define STUB_BYTES 32

extern const char entry_stubs[STUB_COUNT][STUB_BYTES] __attribute__((visibility("hidden")));

/*
 * The stub for dlsym. What RTLD_DEFAULT and RTLD_NEXT find depends on the caller's address, so with
 * those it jumps straight to real_dlsym, and otherwise to wrap_dlsym.
 */
extern const char dlsym_stub[] __attribute__((visibility("hidden")));
extern void *(*real_dlsym)(void *handle, const char *name);
