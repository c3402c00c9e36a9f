/* The collector's side of common/ledger.h: a socket at which a command's agents hand in theirs. */
#pragma once

#include "collector/util/vec.h"
#include "common/ledger.h"

struct ledger {
    uint64_t instance;
    int file;
};

struct ledgers {
    char *path; /* of the socket; NULL if there is none */
    int socket;
    VEC(struct ledger) open;
};

/* Makes the socket, for the command's user alone. A failure costs only the ledgers. */
void ledgers_open(struct ledgers *ledgers, const char *directory);

/* Takes in those that have come. Call it often: few can wait at the socket. */
void ledgers_admit(struct ledgers *ledgers);

/* -1 if that agent has handed in none. */
int ledgers_file(struct ledgers *ledgers, uint64_t instance);

void ledgers_drop(struct ledgers *ledgers, uint64_t instance);

/* Also accepts one that is all zero. */
void ledgers_close(struct ledgers *ledgers);
