/* One thread in one system call, which only SIGTERM may end. */
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>

#include "tests/inject/host.h"

enum {
    HOUR = 3600
};

static long call_named(const char *call, const sigset_t *own_mask)
{
    struct timespec hour = {HOUR, 0}, then = {time(NULL) + HOUR, 0};
    struct epoll_event event;
    sem_t semaphore;
    int pair[2];

    REQUIRE(!sem_init(&semaphore, 0, 0) && !socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){HOUR, 0},
               sizeof(struct timeval));

    int epoll = epoll_create1(0);
    announce();
    if (strcmp(call, "nanosleep") == 0)
        return nanosleep(&hour, NULL);
    if (strcmp(call, "poll") == 0)
        return poll(NULL, 0, HOUR * 1000);
    if (strcmp(call, "ppoll") == 0)
        return ppoll(NULL, 0, &hour, own_mask);
    if (strcmp(call, "select") == 0)
        return select(0, NULL, NULL, NULL, &(struct timeval){HOUR, 0});
    if (strcmp(call, "semaphore") == 0)
        return sem_timedwait(&semaphore, &then);
    if (strcmp(call, "sigsuspend") == 0)
        return sigsuspend(own_mask);
    if (strcmp(call, "sigwaitinfo") == 0)
        return sigwaitinfo(own_mask, NULL);
    if (strcmp(call, "epoll") == 0 || strcmp(call, "timed-epoll") == 0)
        return epoll_wait(epoll, &event, 1, *call == 't' ? HOUR * 1000 : -1);
    REQUIRE(strcmp(call, "pipe") == 0 || strcmp(call, "socket") == 0);
    return read(*call == 'p' ? STDIN_FILENO : pair[0], &event, 1);
}

void wait_in(const char *call)
{
    sigset_t blocked, own_mask, after;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigemptyset(&own_mask);
    sigaddset(&own_mask, SIGUSR2);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    REQUIRE(call_named(call, &own_mask) == -1 && errno == EINTR && is_stopping);
    sigprocmask(SIG_SETMASK, NULL, &after);
    for (int number = 1; number <= SIGRTMAX; number++)
        REQUIRE(sigismember(&after, number) == (number == SIGUSR1));
}
