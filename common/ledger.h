/*
 * The ledger lets launch counts survive any death. An agent keeps its sites in a memory
 * file. It passes that to the socket of a collector that started it, and tells any other where it
 * is mapped. If the process ends without a last status, the collector reads from that file what was
 * counted and not yet sent.
 *
 * The file has a header, and then a region for each launching thread. A region is an array of
 * sites, and one that is all zero ends those in use. The collector trusts none of it.
 */
#pragma once

#include <gputap/messages.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/socket.h>

#define LEDGER_VARIABLE "GPUTAP_LEDGER" /* the path of the collector's socket */
#define LEDGER_SOCKET_TYPE SOCK_DGRAM

enum {
    LEDGER_VERSION = 1,
    LEDGER_HEADER_BYTES = 64 << 10, /* a whole number of pages on any machine */
    LEDGER_VARIABLES_BYTES = 2048,
    LEDGER_REGIONS = 32,
    LEDGER_SITES = 8192, /* in a region */

    /* Of one site. */
    LEDGER_SITE_BYTES = 192,
    LEDGER_LAUNCHES_AT = 48, /* a uint64_t */
    LEDGER_SENT_AT = 64,     /* a uint64_t: how many of those launches messages have counted */
    LEDGER_KEY_AT = 72,      /* a struct gputap_site */

    LEDGER_REGION_BYTES = LEDGER_SITES * LEDGER_SITE_BYTES,
    LEDGER_BYTES = LEDGER_HEADER_BYTES + LEDGER_REGIONS * LEDGER_REGION_BYTES,
};

/* The packet that carries the file. */
struct ledger_greeting {
    uint64_t version, instance;
};

struct ledger_header {
    _Atomic uint32_t regions;     /* that threads have asked for */
    _Atomic uint32_t is_complete; /* each of them got one */
    uint64_t instance;

    /* Those of job_variables.h as NAME=VALUE, each with a NUL, if the ledger went to a socket. */
    char variables[LEDGER_VARIABLES_BYTES];
};
