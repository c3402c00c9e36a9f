/*
 * Preload this to make the system fail under the agent. SIM_SYSTEM_FAIL names a function, which
 * fails for the agent from call SIM_FROM_CALL on. After SIGUSR2, the wall clock is an hour back.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/base.h"

static atomic_int seconds_back;

static bool fails(const char *function, const void *caller)
{
    static atomic_long calls;
    const char *failing = getenv("SIM_SYSTEM_FAIL");
    Dl_info where;

    if (!failing || strcmp(failing, function) != 0 || !dladdr(caller, &where) ||
        !strstr(where.dli_fname, "libgputap"))
        return false;
    return ++calls >= strtol(getenv("SIM_FROM_CALL") ?: "1", NULL, 10);
}

#define FAILS(error) (fails(__func__, __builtin_return_address(0)) && (errno = (error)))
#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (FAILS(ENOMEM))
        return MAP_FAILED;
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument)
{
    return FAILS(EAGAIN) ? EAGAIN : REAL(pthread_create)(thread, attributes, run, argument);
}

int pthread_key_create(pthread_key_t *key, void (*destroy)(void *))
{
    return FAILS(EAGAIN) ? EAGAIN : REAL(pthread_key_create)(key, destroy);
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long remote_count,
                         unsigned long flags)
{
    return FAILS(EPERM) ? -1
                        : syscall(SYS_process_vm_readv, pid, local, local_count, remote,
                                  remote_count, flags);
}

void *malloc(size_t size)
{
    static void *(*_Atomic real)(size_t);

    real = real ?: REAL(malloc);
    return FAILS(ENOMEM) ? NULL : real(size);
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = (int)syscall(SYS_clock_gettime, clock, time);

    if (clock == CLOCK_REALTIME)
        time->tv_sec -= seconds_back;
    return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static void step_clock(int signal)
{
    (void)signal;
    seconds_back += 3600;
}

__attribute__((constructor)) static void listen_for_steps(void)
{
    signal(SIGUSR2, step_clock);
}
