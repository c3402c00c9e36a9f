/*
 * Preload this into a collector to make the kernel seem older. With SIM_LINUX=6.1 it has no
 * multi-uprobe links. With 6.8 it has them without the fix for threads, and so takes any PID.
 */
#include <dlfcn.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base.h"

enum {
    MULTI_UPROBE = 48,
    TYPE_WORD = 2, /* of union bpf_attr */
    PID_WORD = 14,
};

static int refusal_of(const int32_t *request)
{
    if (request[TYPE_WORD] != MULTI_UPROBE)
        return 0;
    if (strcmp(getenv("SIM_LINUX") ?: "", "6.8") != 0)
        return EINVAL;
    return request[PID_WORD] < 0 ? EBADF : 0;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
long syscall(long number, ...)
{
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    long words[6];
    va_list arguments;

    va_start(arguments, number);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);

    bool is_link = number == SYS_bpf && (int)words[0] == BPF_LINK_CREATE;
    int error = is_link ? refusal_of((const int32_t *)words[1]) : 0;
    if (!error)
        return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    errno = error;
    return -1;
}
