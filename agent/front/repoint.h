/*
 * Changes the pointers to entry points that loaded objects keep in their writable segments: their
 * offset tables, and tables such as the CUDA runtime's. Pointers on the heap are out of its reach.
 *
 * The loader's own lock keeps two threads from doing this at once, and objects from being unloaded.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Which entry points are wrapped. */
enum coverage {
    COVER_NONE,
    COVER_DLSYM,
    COVER_WORK, /* all but the cheap getters */
    COVER_ALL,
};

/* Worker only, once. */
int repoint_init(void);

/*
 * Worker only. Goes through every object, which for PyTorch means reading 100 MB; or through only
 * the pages that had a pointer before. False if the loader was too busy; try again later.
 */
bool repoint_all(enum coverage coverage, bool only_known_pages);

/* Any thread. Brings the objects that were loaded since the last pass to the present coverage. */
void repoint_new_objects(bool is_worker);

bool repoint_has_seen_triton(void);

/* How many pointers have been found that should have been wrapped earlier. */
uint64_t repoint_late_finds(void);

/* Under PARCAGPU_DEBUG, says what the last repoint_all did. */
void repoint_describe(void);
