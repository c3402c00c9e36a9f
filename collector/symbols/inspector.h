/*
 * Questions about one of a job's files. Each starts a helper, which opens the file, enters the
 * sandbox, answers and ends. Each waits for as long as the file's mount takes, or until the calling
 * task is dropped, and returns 0 or -errno.
 */
#pragma once

#include "collector/symbols/libc.h"
#include "collector/symbols/mapping.h"
#include "collector/symbols/notes.h"
#include "collector/util/vec.h"

/* A library and the sites of its probes. */
struct probed_file {
    int path; /* an O_PATH descriptor, whose closing asks nothing of the mount */
    VEC(struct probe_site) sites;
};

/* probed_file_free follows either, even after an error. The second is for a file that is open. */
int inspect_probes(const struct mapping *mapping, pid_t pid, struct probed_file *library);
int inspect_probes_of(int file, struct probed_file *library);
void probed_file_free(struct probed_file *library);

/* `libc` is the mapping of the C library's code. */
int inspect_libc(const struct mapping *libc, pid_t pid, struct libc_places *places);

/* Finds the place in the process's memory where its C library keeps the address of `environ`. */
int inspect_environ(const struct mapping *libc, pid_t pid, uint64_t *address);

/* Reads the start of a file in the process's root into `text`, with a NUL after it. */
int inspect_text(pid_t pid, const char *path, char *text, size_t size);
