#include "collector/inject/hazards.h"

#include <linux/rseq.h>
#include <pthread.h>
#include <sys/ptrace.h>

#include "collector/inject/frame.h"
#include "collector/util/table.h"

#ifdef __x86_64__

#define GET_RSEQ_CONFIGURATION 0x420f /* a request of ptrace's that glibc 2.34 does not name */

enum {
    MOST_STACK_BYTES = 1 << 20,
    NEAR_WORDS = 64,           /* of the stack, in which the return addresses of near callers lie */
    LOADER_STATE_BYTES = 4096, /* of _rtld_global, whose locks lie within these in every version */
    DESCRIPTOR_BYTES = 1024,   /* of a thread's struct pthread, likewise for its id */
};

static size_t read_loader_state(const struct subject *subject,
                                uint8_t state[static LOADER_STATE_BYTES])
{
    return subject_read(subject, subject_word(subject, subject->libc.loader_pointer), state,
                        LOADER_STATE_BYTES);
}

/*
 * The layout of the loader's state is private, but that of its recursive mutexes is not. An
 * `inner_tid` of 0 stands for any thread.
 */
static bool holds_loader_lock(const struct subject *subject, pid_t inner_tid)
{
    uint8_t state[LOADER_STATE_BYTES];
    struct __pthread_mutex_s lock;
    size_t size = read_loader_state(subject, state);

    for (size_t at = 0; at + sizeof lock <= size; at += sizeof(uint64_t)) {
        memcpy(&lock, state + at, sizeof lock);
        if (lock.__kind == PTHREAD_MUTEX_RECURSIVE && (lock.__lock == 1 || lock.__lock == 2) &&
            lock.__count && lock.__nusers == 1 && lock.__owner &&
            (!inner_tid || lock.__owner == inner_tid))
            return true;
    }
    return false;
}

bool dynamic_loader_is_alive(const struct subject *subject, uint64_t *last_look)
{
    uint8_t state[LOADER_STATE_BYTES];
    uint64_t before = *last_look;

    *last_look = table_hash(state, read_loader_state(subject, state));
    return (before && before != *last_look) || !holds_loader_lock(subject, 0);
}

/* One that was made with clone alone has no thread-local data, or has another thread's. */
static bool is_known_to_libc(const struct borrowed *thread)
{
    pid_t descriptor[DESCRIPTOR_BYTES / sizeof(pid_t)];
    uint64_t address = thread->registers.fs_base;

    if (!address || subject_word(thread->subject, address) != address)
        return false;
    return memmem(descriptor, borrow_read(thread, address, descriptor, sizeof descriptor),
                  &thread->identity.inner_tid, sizeof(pid_t));
}

/* The kernel would not know to abort such a sequence, if the thread left it and came back. */
static bool is_in_restartable_sequence(const struct borrowed *thread)
{
    struct {
        uint64_t area;
        uint32_t size, signature, flags, padding;
    } rseq = {0};

    if (borrow_is_in_call(thread)) /* none has a call, and the pointer below can be stale */
        return false;
    ptrace(GET_RSEQ_CONFIGURATION, thread->identity.tid, sizeof rseq, &rseq);
    return rseq.area && subject_word(thread->subject, rseq.area + offsetof(struct rseq, rseq_cs));
}

static bool is_waiting(const struct borrowed *thread)
{
    const struct user_regs_struct *registers = &thread->registers;

    return borrow_is_in_call(thread) && is_plain_wait(thread->identity.tid, registers->orig_rax,
                                                      (uint64_t[]){registers->rdi, registers->rsi,
                                                                   registers->rdx, registers->r10});
}

/* glibc's allocator calls nothing outside the library, so a thread elsewhere is not in it. */
static const char *hazard_of_place(const struct borrowed *thread)
{
    const struct subject *subject = thread->subject;
    uint64_t place = thread->registers.rip;

    if (subject_is_in(subject, subject->loader_code, place) ||
        holds_loader_lock(subject, thread->identity.inner_tid))
        return "was in the dynamic loader";
    if (subject_is_in(subject, subject->allocator_code, place))
        return "was in the allocator";
    if (subject_is_in(subject, subject->libc_code, place) && !is_waiting(thread))
        return "was in the C library";

    const struct mapping *code = maps_find(&subject->maps, place);
    if ((code && strcmp(code->path, "[uprobes]") == 0) || is_in_restartable_sequence(thread))
        return "was in code that must not be interrupted";
    return NULL;
}

/* A handler may have interrupted anything, and another allocator may have called the C library. */
static const char *hazard_of_callers(const struct subject *subject, const uint64_t *stack,
                                     size_t count)
{
    for (size_t i = 0; i < MIN(count, NEAR_WORDS); i++)
        if (subject_is_in(subject, subject->allocator_code, stack[i]))
            return "may have been in the allocator";
    return frame_is_among(stack, count) ? "may have been in a signal handler" : NULL;
}

/* glibc puts a thread's descriptor at the top of its stack. A coroutine's may be too small. */
static const char *hazard_of_stack(const struct borrowed *thread)
{
    uint64_t bottom = thread->registers.rsp & -sizeof(uint64_t);
    uint64_t size =
        MIN(thread->registers.fs_base - bottom, thread->subject->main_stack_top - bottom);
    const char *hazard = "was not on its own stack, or too deep in it";

    if (size > MOST_STACK_BYTES)
        return hazard;

    uint64_t *stack = allocate(size + 1, 1);
    if (borrow_read(thread, bottom, stack, size) == size)
        hazard = hazard_of_callers(thread->subject, stack, size / sizeof *stack);
    free(stack);
    return hazard;
}

const char *find_hazard(const struct borrowed *thread)
{
    if (thread->registers.cs != CODE_SEGMENT_64)
        return "was running 32-bit code";
    if (!is_known_to_libc(thread))
        return "was not one of glibc's";
    return hazard_of_place(thread) ?: hazard_of_stack(thread);
}

#endif
