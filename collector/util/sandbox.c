#include "collector/util/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base.h"

#define MOST_HEAP_BYTES (4ULL << 30)

static bool drop_privileges(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {{0}};

    /* Without CAP_SETUID we keep our user, and still lose every capability. */
    if (geteuid() == 0 && !setgroups(0, NULL) && !setgid(NOBODY) && setuid(NOBODY) &&
        errno != EPERM)
        return false;
    return !syscall(SYS_capset, &header, none) && !prctl(PR_SET_DUMPABLE, 0) &&
           !prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/*
 * Any other call fails and does not kill, since libdw tries to open paths that a file names, for
 * split and shared debug information.
 */
static bool limit_calls(void)
{
    static const int allowed[] = {
        SCMP_SYS(brk),          SCMP_SYS(mmap),           SCMP_SYS(mremap),
        SCMP_SYS(munmap),       SCMP_SYS(madvise),        SCMP_SYS(mprotect),
        SCMP_SYS(pread64),      SCMP_SYS(fstat),          SCMP_SYS(close),
        SCMP_SYS(recvmsg),      SCMP_SYS(sendto),         SCMP_SYS(futex),
        SCMP_SYS(setitimer),    SCMP_SYS(clock_gettime),  SCMP_SYS(sysinfo),
        SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
        SCMP_SYS(sigaltstack),  SCMP_SYS(exit_group),
    };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EACCES));
    int error = !filter;

    for (size_t i = 0; !error && i < COUNT_OF(allowed); i++)
        error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
    /*
     * libelf checks its descriptor with the first. The second is the fstat of glibc 2.33 to 2.38.
     */
    error = error
                ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1,
                                    SCMP_A1(SCMP_CMP_EQ, F_GETFD, 0));
    error = error
                ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(newfstatat), 1,
                                    SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH, 0));
    error = error ?: seccomp_load(filter);
    seccomp_release(filter);
    return !error;
}

bool sandbox_enter(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
#ifndef SANITIZED /* whose shadow memory would count */
    setrlimit(RLIMIT_DATA, &(struct rlimit){MOST_HEAP_BYTES, MOST_HEAP_BYTES});
#endif
    return drop_privileges() && limit_calls();
}
