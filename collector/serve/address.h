/* The socket of --listen. */
#pragma once

#include <stdbool.h>

struct address {
    char text[96]; /* as bound, so with the port that 0 became */
    bool is_loopback;
};

/* Takes HOST:PORT, [IPV6]:PORT or :PORT. Returns a socket, or reports and returns -errno. */
int address_listen(struct address *address, const char *wanted);

/* Whether a Host header is localhost or a bare address, and so no name that a stranger controls. */
bool is_local_host_header(const char *header);
