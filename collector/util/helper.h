/*
 * Helper processes, which may crash, hang or be killed at no cost to the collector. Each is a new
 * run of this program, not a fork: it has none of the collector's memory, variables or descriptors,
 * but for one socket. Any thread may call these functions.
 */
#pragma once

#include <sys/types.h>

#include "common/base.h"

#define NO_TIME_LIMIT UINT64_MAX

enum {
    HELPER_SOCKET = 0 /* in the helper */
};

/* All zero is one that does not run. */
struct helper {
    pid_t pid;
    int socket;
};

/*
 * Makes `function` the whole life of the helper called `name`, which has at most 15 bytes. It is
 * entered before main, so that a test program which links the collector has the helpers too.
 */
#define HELPER_MAIN(name, function)                                                                \
    __attribute__((constructor)) static void enter_##function(int argc, char **argv)               \
    {                                                                                              \
        helper_enter(argc, argv, name, function);                                                  \
    }

void helper_enter(int argc, char **argv, const char *name, void (*function)(void));

int helper_start(struct helper *helper, const char *name); /* returns 0 or -errno */

/* The same, for a helper that needs some variables: NAME=VALUE, up to a NULL. */
int helper_start_with(struct helper *helper, const char *name, char *const *variables);

/* Closes the socket, and leaves the helper to end. Neither this nor helper_kill waits. */
void helper_release(struct helper *helper);

/* `mount` is the device whose files the helper was reading, or 0. */
void helper_kill(struct helper *helper, uint64_t mount);

/* Whether a helper has long outlived its killing, which means that this device does not answer. */
bool helper_is_stuck_on(uint64_t mount);

/* Reaps those that have ended. With `waits`, it waits for all that were released. */
void helpers_reap(bool waits);

/*
 * Waits for one packet, as packet_receive does. Returns its size, or -EPIPE if the helper has
 * died, or -ETIMEDOUT. In a task, it also gives up once the task is dropped.
 */
ssize_t helper_await(const struct helper *helper, void *data, size_t size, int *fd,
                     uint64_t limit_ns);

/* One packet, and with it a descriptor unless `fd` is negative. Returns 0 or -errno. */
int packet_send(int socket, const void *data, size_t size, int fd, int flags);

/*
 * Sets `*fd` to what came along, or -1; NULL takes none. Returns the size, 0 at the end or -errno.
 */
ssize_t packet_receive(int socket, void *data, size_t size, int *fd, int flags);
