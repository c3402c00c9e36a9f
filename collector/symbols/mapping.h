/* A file that a process has mapped. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

struct mapping {
    uint64_t start, end, offset;
    uint64_t device, inode;
    char *path; /* inside the process's root; "" for anonymous memory */
};

/* A mapping, as it is sent to a helper. */
struct mapped_file {
    uint64_t start, end, inode;
    pid_t pid;
    char path[PATH_MAX];
};

/* Fills `file`, and returns how many of its bytes are to be sent. */
size_t mapped_file_set(struct mapped_file *file, const struct mapping *mapping, pid_t pid);

/* A descriptor of the process's root directory, which outlives the process; or -errno. */
int open_root_of(pid_t pid);

/*
 * Opens the very file that is mapped, and nothing that has taken its name since; or -errno.
 * For helpers only: on a hung mount, this and each use of the file, even closing it, never return.
 */
int mapped_file_open(const struct mapped_file *file, int root);
