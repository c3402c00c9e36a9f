/* What a helper process gives up before it parses anything that a job has made. */
#pragma once

#include <stdbool.h>

enum {
    NOBODY = 65534 /* the user and the group */
};

/*
 * Leaves the process with no capability, as user nobody where it may change its user, and with only
 * the system calls that compute and use the descriptors that it has. Returns false if it could not.
 */
bool sandbox_enter(void);
