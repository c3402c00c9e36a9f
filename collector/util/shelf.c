#include "collector/util/shelf.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "collector/util/helper.h"

struct shelf shelf_open(void)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return (struct shelf){-1, -1};
    return (struct shelf){ends[0], ends[1]};
}

void shelf_put(const struct shelf *shelf, int fd)
{
    packet_send(shelf->inlet, "", 1, fd, MSG_DONTWAIT);
}

int shelf_seal(struct shelf *shelf, int patience_ms)
{
    struct shelf old = *shelf;

    *shelf = shelf_open();
    if (old.inlet >= 0) {
        close(old.inlet);
        poll(&(struct pollfd){old.outlet, POLLRDHUP, 0}, 1, patience_ms);
    }
    return old.outlet;
}

void shelf_drop_one(int outlet)
{
    packet_receive(outlet, &(char){0}, 1, NULL, MSG_DONTWAIT);
}

void shelf_close(struct shelf *shelf)
{
    close(shelf->inlet);
    close(shelf->outlet);
}
