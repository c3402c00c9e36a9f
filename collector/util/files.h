/*
 * Files, as a collector that is root must handle them. Each returns 0 or a descriptor, or -errno.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define DESCRIPTOR_ADVICE "gputap has run out of file descriptors; raise its limit (ulimit -n)"

int write_all(int fd, const void *data, size_t size);

/*
 * Opens a regular file for reading. No link or ".." in `path` can lead out of the directory `root`.
 */
int open_in_root(int root, const char *path);

/*
 * Reads the start of /proc/PID/NAME into `text`, with a NUL after it; returns the length. The
 * process can make `stat`, `environ` and `cmdline` wait, so read those in a task (task.h).
 */
ssize_t read_proc(pid_t pid, const char *name, char *text, size_t size);

/* What to add to the message for this error: "", unless descriptors have run out. */
const char *descriptor_advice(int error);

/* The user who ran sudo, if that is how we became root. */
bool invoking_user(uid_t *uid, gid_t *gid);

/* Between these two, files are opened with that user's rights, and new ones belong to them. */
void act_as_invoking_user(void);
void act_as_self(void);
