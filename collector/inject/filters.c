#include "collector/inject/filters.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/ptrace.h>

#ifdef __x86_64__

/* Those of the injector, of pthread_create and dlopen, and of the agent and the driver under it. */
static const char *const needed_calls[] = {
    "access",
    "brk",
    "clock_gettime",
    "clock_nanosleep",
    "clone",
    "clone3",
    "close",
    "exit",
    "fcntl",
    "fstat",
    "futex",
    "getcpu",
    "getcwd",
    "getdents64",
    "getpid",
    "getrandom",
    "gettid",
    "ioctl",
    "lseek",
    "madvise",
    "membarrier",
    "memfd_create",
    "mmap",
    "mprotect",
    "mremap",
    "munmap",
    "newfstatat",
    "openat",
    "poll",
    "prctl",
    "pread64",
    "prlimit64",
    "process_vm_readv",
    "read",
    "readlink",
    "restart_syscall",
    "rseq",
    "rt_sigaction",
    "rt_sigpending",
    "rt_sigprocmask",
    "rt_sigreturn",
    "rt_sigtimedwait",
    "sched_getaffinity",
    "sched_setaffinity",
    "sched_yield",
    "set_robust_list",
    "sysinfo",
    "write",
};

/* What is known on reaching an instruction. The arguments of a call never are. */
struct knowledge {
    bool is_reached, has_value;
    uint32_t value; /* of the accumulator */
};

struct filter {
    size_t count;
    struct sock_filter code[BPF_MAXINSNS];
    struct knowledge known[BPF_MAXINSNS];
};

static void reach(struct filter *filter, size_t index, struct knowledge now)
{
    if (index >= filter->count)
        return;

    struct knowledge *known = &filter->known[index];
    if (known->is_reached)
        known->has_value &= now.has_value && now.value == known->value;
    else
        *known = now;
}

static bool passes_test(const struct sock_filter *jump, uint32_t value)
{
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return value == jump->k;
    case BPF_JGT:
        return value > jump->k;
    case BPF_JGE:
        return value >= jump->k;
    default:
        return value & jump->k;
    }
}

static void follow_jump(struct filter *filter, size_t index)
{
    const struct sock_filter *jump = &filter->code[index];
    struct knowledge now = filter->known[index];
    bool is_decided = now.has_value && BPF_SRC(jump->code) == BPF_K;

    if (BPF_OP(jump->code) == BPF_JA) {
        reach(filter, index + 1 + jump->k, now);
        return;
    }
    if (!is_decided || passes_test(jump, now.value))
        reach(filter, index + 1 + jump->jt, now);
    if (!is_decided || !passes_test(jump, now.value))
        reach(filter, index + 1 + jump->jf, now);
}

static struct knowledge after(const struct sock_filter *step, uint32_t call)
{
    bool is_load = step->code == (BPF_LD | BPF_W | BPF_ABS);

    if (is_load && step->k == offsetof(struct seccomp_data, nr))
        return (struct knowledge){true, true, call};
    if (is_load && step->k == offsetof(struct seccomp_data, arch))
        return (struct knowledge){true, true, AUDIT_ARCH_X86_64};
    return (struct knowledge){.is_reached = true};
}

static bool is_harmless(const struct sock_filter *end)
{
    uint32_t action = end->k & SECCOMP_RET_ACTION_FULL;

    return BPF_RVAL(end->code) == BPF_K &&
           (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
            action == SECCOMP_RET_ERRNO || action == SECCOMP_RET_TRACE ||
            action == SECCOMP_RET_USER_NOTIF);
}

/* Jumps go only forward, so one pass finds every end that the call can reach. */
static bool may_kill(struct filter *filter, uint32_t call)
{
    memset(filter->known, 0, sizeof filter->known);
    filter->known[0].is_reached = true;
    for (size_t i = 0; i < filter->count; i++) {
        const struct sock_filter *step = &filter->code[i];

        if (!filter->known[i].is_reached)
            continue;
        if (BPF_CLASS(step->code) == BPF_JMP)
            follow_jump(filter, i);
        else if (BPF_CLASS(step->code) != BPF_RET)
            reach(filter, i + 1, after(step, call));
        else if (!is_harmless(step))
            return true;
    }
    return false;
}

static int check_filter(struct subject *subject, struct filter *filter)
{
    for (size_t i = 0; i < COUNT_OF(needed_calls); i++)
        if (may_kill(filter, (uint32_t)seccomp_syscall_resolve_name(needed_calls[i])))
            return refuse(subject, "its seccomp filter could kill it for calling %s",
                          needed_calls[i]);
    return 0;
}

int filters_check(const struct borrowed *thread)
{
    if (thread->identity.seccomp_mode == SECCOMP_MODE_DISABLED)
        return 0;
    if (thread->identity.seccomp_mode == SECCOMP_MODE_STRICT)
        return refuse(thread->subject, "it is in seccomp's strict mode, which would kill it");

    struct filter *filter = allocate(1, sizeof *filter);
    int error = 0;
    for (uintptr_t index = 0; !error; index++) {
        long count = ptrace(PTRACE_SECCOMP_GET_FILTER, thread->identity.tid, index, filter->code);
        if (count < 0 && errno == ENOENT && index)
            break;
        filter->count = (size_t)count;
        error = count >= 0
                    ? check_filter(thread->subject, filter)
                    : refuse(thread->subject,
                             "its seccomp filter might kill it, and cannot be read: %s; that "
                             "needs the capability SYS_ADMIN, and a gputap with no filter "
                             "of its own",
                             strerror(errno));
    }
    free(filter);
    return error;
}

#endif
