/*
 * A preloaded allocator. For one size it sleeps for good, with its lock held. With FAULTY set, it
 * crashes on a thread that has been borrowed, which it knows by the signal mask.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    STALLING_BYTES = 123457
};

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void *malloc(size_t size)
{
    pthread_mutex_lock(&lock);
    if (size == STALLING_BYTES && write(STDOUT_FILENO, "ready\n", 6) > 0)
        for (;;)
            sleep(1000);

    void *memory = real_malloc(size);
    pthread_mutex_unlock(&lock);
    return memory;
}

void *calloc(size_t nmemb, size_t size)
{
    sigset_t mask;

    if (getenv("FAULTY") && !sigprocmask(SIG_SETMASK, NULL, &mask) && sigismember(&mask, SIGTERM))
        __builtin_trap();
    pthread_mutex_lock(&lock);

    void *memory = real_calloc(nmemb, size);
    pthread_mutex_unlock(&lock);
    return memory;
}
