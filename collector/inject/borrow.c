#include "collector/inject/borrow.h"

#include <elf.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "collector/inject/frame.h"

#ifdef __x86_64__

#define PATIENCE_NS (10 * NS_PER_S)
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* The kernel resets the handler of a fault that is blocked. */
#define FAULTS                                                                                     \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |          \
     SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))

enum {
    SETXID_SIGNAL = 33, /* glibc's setuid holds a lock until every thread has taken it */
    SYSTEM_CALL_STOP = SIGTRAP | 0x80,
    MOST_VECTOR_BYTES = 64 << 10,
    TRAP_AND_DIRECTION_FLAGS = 0x500,
};

static long request(const struct borrowed *thread, int what, uint64_t address, const void *data)
{
    return ptrace(what, thread->identity.tid, (void *)address, data);
}

static void resume(struct borrowed *thread, int how, int signal_number)
{
    request(thread, how, 0, (void *)(uintptr_t)signal_number);
    thread->is_held = false;
}

/* Returns the stop's signal with its event above it, or -ESRCH or -ETIMEDOUT. */
static int await_stop(struct borrowed *thread, uint64_t deadline_ns)
{
    struct timespec step = to_timespec(10 * NS_PER_MS);
    sigset_t child;
    int status = 0;
    pid_t found;

    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    while (!(found = waitpid(thread->identity.tid, &status, __WALL | WNOHANG))) {
        if (now_ns() > deadline_ns)
            return -ETIMEDOUT;
        sigtimedwait(&child, NULL, &step);
    }
    thread->is_held = found > 0 && WIFSTOPPED(status);
    return thread->is_held ? status >> 8 : -ESRCH;
}

/*
 * Brings the thread to the place in the kernel where signals are delivered. When it leaves there,
 * the kernel restarts a call that was broken off, or fails it for a handler, as it always does.
 */
static int park(struct borrowed *thread)
{
    uint64_t deadline_ns = now_ns() + PATIENCE_NS;
    int stop = 0;

    do {
        request(thread, PTRACE_INTERRUPT, 0, NULL);
        if (thread->is_held)
            resume(thread, PTRACE_CONT, stop == SYSTEM_CALL_STOP ? 0 : stop);
        stop = await_stop(thread, deadline_ns);
    } while (stop >= 0 && stop >> 8 != PTRACE_EVENT_STOP && now_ns() < deadline_ns);
    return stop < 0 ? stop : stop >> 8 == PTRACE_EVENT_STOP ? 0 : -ETIMEDOUT;
}

/* Calls such as epoll_wait fail at any stop. With this result, they fail only for a handler. */
static void undo_interruption(struct borrowed *thread)
{
    struct user_regs_struct *registers = &thread->registers;

    if ((int64_t)registers->orig_rax < 0 || (int64_t)registers->rax != -EINTR ||
        registers->orig_rax == SYS_close)
        return;
    registers->rax = (uint64_t)-RESTART_UNLESS_HANDLED;
    request(thread, PTRACE_SETREGS, 0, registers);
}

int borrow_begin(struct borrowed *thread, struct subject *subject, const struct thread *identity)
{
    *thread = (struct borrowed){subject, *identity, .since_ns = now_ns()};
    if (request(thread, PTRACE_SEIZE, 0, (void *)PTRACE_O_TRACESYSGOOD))
        return errno == ESRCH ? -ESRCH : -EACCES;

    int error = park(thread);
    if (error == -ETIMEDOUT)
        return refuse(subject, "thread %d did not stop within %.0f s", identity->tid,
                      to_seconds(PATIENCE_NS));
    if (error || request(thread, PTRACE_GETREGS, 0, &thread->registers))
        return -ESRCH;
    undo_interruption(thread);
    return 0;
}

bool borrow_is_in_call(const struct borrowed *thread)
{
    return is_to_restart(&thread->registers);
}

size_t borrow_read(const struct borrowed *thread, uint64_t address, void *data, size_t size)
{
    ssize_t got = process_vm_readv(thread->identity.tid, &(struct iovec){data, size}, 1,
                                   &(struct iovec){(void *)address, size}, 1, 0);

    return got < 0 ? 0 : (size_t)got;
}

static bool save_state(struct borrowed *thread)
{
    struct iovec state = {vec_reserve(&thread->vector_state, MOST_VECTOR_BYTES), MOST_VECTOR_BYTES};

    if (request(thread, PTRACE_GETREGSET, NT_X86_XSTATE, &state))
        return false;
    thread->vector_state.count = state.iov_len;
    return !request(thread, PTRACE_GETSIGMASK, sizeof thread->signal_mask, &thread->signal_mask);
}

/*
 * Reading the frame back through the thread shows that it still belongs to the program that was
 * examined, and not to a setuid one that the process has execed since.
 */
bool borrow_secure(struct borrowed *thread)
{
    struct bytes frame = {0};

    if (!save_state(thread))
        return false;

    uint64_t address = frame_build(&frame, &thread->registers, thread->signal_mask,
                                   &thread->vector_state, thread->subject->signal_return);
    uint8_t *copy = allocate(frame.count, 1);
    if (borrow_read(thread, address, copy, frame.count) == frame.count &&
        subject_write(thread->subject, address, frame.at, frame.count) &&
        borrow_read(thread, address, copy, frame.count) == frame.count &&
        memcmp(copy, frame.at, frame.count) == 0)
        thread->frame = address;
    free(copy);
    vec_free(&frame);
    return thread->frame;
}

static bool has_finished(const struct borrowed *thread, int64_t *result)
{
    struct __ptrace_syscall_info call = {0};

    request(thread, PTRACE_GET_SYSCALL_INFO, sizeof call, &call);
    *result = call.exit.rval;
    return call.op == PTRACE_SYSCALL_INFO_EXIT && call.stack_pointer == thread->frame &&
           call.instruction_pointer == thread->subject->system_call + SYSTEM_CALL_BYTES;
}

static bool is_fault(const struct borrowed *thread, int stop)
{
    siginfo_t info;

    return stop > 0 && stop <= SIGSYS && FAULTS & SIGNAL_BIT(stop) &&
           !request(thread, PTRACE_GETSIGINFO, 0, &info) && info.si_code > 0;
}

/* A fault is the injector's doing, and never reaches the program. Other signals do. */
static int follow(struct borrowed *thread, int64_t *result)
{
    uint64_t deadline_ns = now_ns() + PATIENCE_NS;

    for (int stop = 0;;) {
        resume(thread, PTRACE_SYSCALL, stop < SYSTEM_CALL_STOP ? stop : 0);
        stop = await_stop(thread, deadline_ns);
        if (stop == -ESRCH)
            return refuse(thread->subject, "it has ended, or started another program");
        if (stop < 0)
            return refuse(thread->subject,
                          "thread %d has not done its part within %.0f s; it goes back to its own "
                          "work by itself",
                          thread->identity.tid, to_seconds(PATIENCE_NS));
        if (stop == SYSTEM_CALL_STOP && has_finished(thread, result))
            return 0;
        if (is_fault(thread, stop))
            return refuse(thread->subject, "starting a thread in it raised SIG%s",
                          sigabbrev_np(stop));
    }
}

/* The registers change before the mask does, since from then on the frame restores both. */
static int execute(struct borrowed *thread, struct user_regs_struct *registers, int64_t *result)
{
    uint64_t mask = thread->signal_mask | ~(FAULTS | SIGNAL_BIT(SETXID_SIGNAL));

    registers->rsp = thread->frame;
    registers->orig_rax = UINT64_MAX; /* in no system call, so the kernel restarts none */
    registers->eflags &= ~(uint64_t)TRAP_AND_DIRECTION_FLAGS;
    if (!thread->is_held || request(thread, PTRACE_SETREGS, 0, registers) ||
        request(thread, PTRACE_SETSIGMASK, sizeof mask, &mask))
        return refuse(thread->subject, "it has ended");
    return follow(thread, result);
}

int64_t borrow_system_call(struct borrowed *thread, uint64_t number,
                           const uint64_t arguments[static 6])
{
    struct user_regs_struct registers = thread->registers;
    int64_t result = 0;

    registers.rip = thread->subject->system_call;
    registers.rax = number;
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.r10 = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];
    return execute(thread, &registers, &result) ? -ECANCELED : result;
}

int borrow_run(struct borrowed *thread, uint64_t code, uint64_t argument)
{
    struct user_regs_struct registers = thread->registers;
    int64_t unused;

    registers.rip = code;
    registers.rdi = argument;
    return execute(thread, &registers, &unused);
}

/* The registers change last, for the reason given at execute(). */
static void restore(struct borrowed *thread)
{
    struct iovec state = {thread->vector_state.at, thread->vector_state.count};

    if (!park(thread) && !request(thread, PTRACE_SETREGSET, NT_X86_XSTATE, &state) &&
        !request(thread, PTRACE_SETSIGMASK, sizeof thread->signal_mask, &thread->signal_mask))
        request(thread, PTRACE_SETREGS, 0, &thread->registers);
}

/* A thread that is not held is let go when the injector ends. */
void borrow_end(struct borrowed *thread)
{
    if (thread->is_held && thread->frame)
        restore(thread);
    if (thread->is_held)
        resume(thread, PTRACE_DETACH, 0);
    vec_free(&thread->vector_state);
}

#endif
