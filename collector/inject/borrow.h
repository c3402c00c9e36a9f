/*
 * Borrowing a thread with ptrace, and giving it back as it was.
 *
 * Before the thread does anything for the injector, all its state goes into a signal frame below
 * its red zone, and whatever it then runs returns into rt_sigreturn. The injector stops it short of
 * that, and restores it more exactly. If the injector dies, the thread so restores itself.
 */
#pragma once

#include <sys/user.h>

#include "collector/inject/subject.h"
#include "collector/inject/threads.h"

struct borrowed {
    struct subject *subject;
    struct thread identity;
    uint64_t since_ns;
    struct user_regs_struct registers; /* these three are the thread's own */
    uint64_t signal_mask;
    struct bytes vector_state;
    uint64_t frame; /* its address, or 0 while the thread is unchanged */
    bool is_held;   /* stopped, and ours */
};

/*
 * Stops the thread, and changes nothing. Returns 0 or REFUSED; or -ESRCH if it has ended; or
 * -EACCES if it cannot be traced, as one that is just ending cannot.
 */
int borrow_begin(struct borrowed *thread, struct subject *subject, const struct thread *identity);

/* Whether the stop broke off a system call, which the kernel will take up again. */
bool borrow_is_in_call(const struct borrowed *thread);

/* Reads as the thread itself could, and so stops at a guard page. Returns how many bytes. */
size_t borrow_read(const struct borrowed *thread, uint64_t address, void *data, size_t size);

/* Writes the signal frame, which the next two need. False if the stack has no room for it. */
bool borrow_secure(struct borrowed *thread);

/* Has the thread make a system call. Returns its result, or -ECANCELED after refuse(). */
int64_t borrow_system_call(struct borrowed *thread, uint64_t number,
                           const uint64_t arguments[static 6]);

/*
 * Has it run code that takes `argument` in rdi, and ends by jumping to the subject's `system_call`
 * with the stack pointer that it began with. Returns 0 or REFUSED.
 */
int borrow_run(struct borrowed *thread, uint64_t code, uint64_t argument);

/* Follows each borrow_begin that returned 0. */
void borrow_end(struct borrowed *thread);
