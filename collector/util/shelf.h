/*
 * Whoever drops the last reference to a uprobe waits for the kernel to remove it. A helper that is
 * starting has a copy of every descriptor until its exec. So it could be left with the last
 * references to dozens of probes, and spend a second on them before it does its own work.
 *
 * A shelf is a pair of sockets whose queue keeps references while such copies go. A helper gets a
 * copy of the shelf's inlet with the others, so the outlet sees a hang-up once none is left.
 */
#pragma once

/* Both are -1 if there were no descriptors for it. It then keeps nothing. */
struct shelf {
    int inlet, outlet;
};

/* It covers the helpers that start from now on. */
struct shelf shelf_open(void);

/* Adds a reference to a descriptor that the caller is about to close, if there is room. */
void shelf_put(const struct shelf *shelf, int fd);

/*
 * Opens a new shelf in its place, and waits for the copies to go. Returns the old one's outlet, for
 * the caller to close.
 */
int shelf_seal(struct shelf *shelf, int patience_ms);

/* Drops one reference, if any is left. Several threads may call it at once. */
void shelf_drop_one(int outlet);

void shelf_close(struct shelf *shelf);
