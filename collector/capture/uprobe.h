/*
 * Puts a BPF program on one address of a file. Linux has two ways. A perf event takes some 50 ms to
 * remove, under a lock that every other needs too. A multi-uprobe link has no such lock, and costs
 * the other processes that map the file less at each of their own probes.
 */
#pragma once

#include <bpf/libbpf.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    EVERY_PROCESS = -1
};

struct uprobe_place {
    const char *path;
    uint64_t offset, semaphore_offset;
    pid_t pid; /* or EVERY_PROCESS */
};

/* It lasts as long as `fd` or a copy of it is open. */
struct uprobe {
    int fd;
    struct bpf_link *perf_link; /* which owns `fd`; NULL for a multi-uprobe link */
};

/* Before the object is loaded: makes its programs ones for the better way that the kernel has. */
void uprobe_prepare(struct bpf_object *object);

/* Returns 0 or -errno. */
int uprobe_attach(struct uprobe *uprobe, const struct bpf_program *program,
                  const struct uprobe_place *place, uint64_t cookie);

void uprobe_close(struct uprobe uprobe);
