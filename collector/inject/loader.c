#include "collector/inject/loader.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#ifdef __x86_64__

#define PATIENCE_NS (10 * NS_PER_S)
#define POLL_NS (200 * NS_PER_US)

/* The region has the code in its first page, the desk in its second, and then the buffer. */
enum {
    LOADER_OFFSET = 2048, /* of the loader's code; the borrowed thread's is at 0 */
    DESK_OFFSET = 4096,
    BUFFER_OFFSET = 2 * 4096,
    STACK_BYTES = 128 << 10, /* of the borrowed thread, which has the buffer for that */
    POLLS = PATIENCE_NS / POLL_NS,
};

enum order {
    ORDER_NONE,
    ORDER_CALL,
    ORDER_END,
};

struct call {
    uint64_t function, number, arguments[3];
};

/* What the injector and the code below share. The injector writes `order` last. */
struct desk {
    uint64_t order;
    struct call call;
    int64_t result;
    uint64_t thread;
    uint64_t region, region_bytes, system_call;
    struct timespec pause;
    struct libc_places libc;
};

#define FIELD(name, member) [name] "i"(offsetof(struct desk, member))

/* Machine code, which is only data here. It gets the desk in rdi, and keeps it in rbx. */
struct code {
    const uint8_t *start, *end;
};

#define CODE(text)                                                                                 \
    "lea 10f(%%rip), %0; lea 19f(%%rip), %1; .pushsection .rodata\n10: " text "19: .popsection"

/* The borrowed thread starts the loader, on another stack and with errno kept. */
static struct code code_of_borrowed_thread(void)
{
    struct code code;

    __asm__(CODE("mov %%rdi, %%rbx\n"
                 "mov %%rsp, %%rbp\n"
                 "lea %c[stack_top](%%rbx), %%rsp\n"
                 "fninit\n"
                 "call *%c[errno_location](%%rbx)\n"
                 "mov %%rax, %%r12\n"
                 "mov (%%r12), %%r13d\n"
                 "lea %c[thread](%%rbx), %%rdi\n"
                 "xor %%esi, %%esi\n"
                 "lea %c[loader](%%rbx), %%rdx\n"
                 "mov %%rbx, %%rcx\n"
                 "call *%c[pthread_create](%%rbx)\n"
                 "mov %%eax, %c[result](%%rbx)\n"
                 "mov %%r13d, (%%r12)\n"
                 "mov %%rbp, %%rsp\n"
                 "mov %[gettid], %%eax\n"
                 "jmp *%c[system_call](%%rbx)\n")
            : "=r"(code.start), "=r"(code.end)
            : FIELD(errno_location, libc.errno_location), FIELD(thread, thread),
              FIELD(pthread_create, libc.pthread_create), FIELD(result, result),
              FIELD(system_call, system_call), [loader] "i"(LOADER_OFFSET - DESK_OFFSET),
              [stack_top] "i"(BUFFER_OFFSET - DESK_OFFSET + STACK_BYTES), [gettid] "i"(SYS_gettid));
    return code;
}

static struct code code_of_loader(void)
{
    struct code code;

    __asm__(CODE("push %%rbx; push %%rbp; push %%rax\n"
                 "mov %%rdi, %%rbx\n"
                 "mov %c[thread](%%rbx), %%rdi\n"
                 "call *%c[pthread_detach](%%rbx)\n"

                 /* It waits for an order. ebp counts the polls that it has left. */
                 "11: mov %[polls], %%ebp\n"
                 "12: cmpb %[order_call], (%%rbx); je 13f\n"
                 "cmpb %[order_end], (%%rbx); je 14f\n"
                 "mov %[sleep], %%eax\n"
                 "mov %[clock], %%edi\n"
                 "xor %%esi, %%esi\n"
                 "lea %c[pause](%%rbx), %%rdx\n"
                 "xor %%r10d, %%r10d\n"
                 "syscall\n"
                 "dec %%ebp; jnz 12b\n"
                 "pop %%rax; pop %%rbp; pop %%rbx\n"
                 "ret\n"

                 "13: mov %c[number](%%rbx), %%rax\n"
                 "mov %c[arguments](%%rbx), %%rdi\n"
                 "mov %c[arguments] + 8(%%rbx), %%rsi\n"
                 "mov %c[arguments] + 16(%%rbx), %%rdx\n"
                 "call *%c[function](%%rbx)\n"
                 "mov %%rax, %c[result](%%rbx)\n"
                 "movb $0, (%%rbx)\n"
                 "jmp 11b\n"

                 /* munmap returns straight to the caller of this code, which is gone by then. */
                 "14: mov %c[region](%%rbx), %%rdi\n"
                 "mov %c[region_bytes](%%rbx), %%rsi\n"
                 "mov %c[munmap](%%rbx), %%rdx\n"
                 "pop %%rax; pop %%rbp; pop %%rbx\n"
                 "jmp *%%rdx\n")
            : "=r"(code.start), "=r"(code.end)
            : FIELD(thread, thread), FIELD(pthread_detach, libc.pthread_detach),
              FIELD(pause, pause), FIELD(function, call.function), FIELD(number, call.number),
              FIELD(arguments, call.arguments), FIELD(result, result), FIELD(region, region),
              FIELD(region_bytes, region_bytes), FIELD(munmap, libc.munmap), [polls] "i"(POLLS),
              [order_call] "i"(ORDER_CALL), [order_end] "i"(ORDER_END),
              [sleep] "i"(SYS_clock_nanosleep), [clock] "i"(CLOCK_MONOTONIC));
    return code;
}

static bool put_code(const struct loader *loader, size_t offset, struct code code)
{
    return subject_write(loader->subject, loader->region + offset, code.start,
                         (size_t)(code.end - code.start));
}

#define ON_DESK(loader, member) ((loader)->region + DESK_OFFSET + offsetof(struct desk, member))

static int furnish(const struct loader *loader, struct borrowed *thread)
{
    struct subject *subject = loader->subject;
    struct desk desk = {.region = loader->region,
                        .region_bytes = loader->region_bytes,
                        .system_call = subject->system_call,
                        .pause = to_timespec(POLL_NS),
                        .libc = subject->libc};

    if (!put_code(loader, 0, code_of_borrowed_thread()) ||
        !put_code(loader, LOADER_OFFSET, code_of_loader()) ||
        !subject_write(subject, ON_DESK(loader, order), &desk, sizeof desk))
        return refuse(subject, "cannot write to its memory");

    int64_t result = borrow_system_call(
        thread, SYS_mprotect, (uint64_t[6]){loader->region, DESK_OFFSET, PROT_READ | PROT_EXEC});
    if (result)
        return refuse(subject, "it may not make memory executable: %s; " RESTART_ADVICE,
                      strerror((int)-result));
    return 0;
}

int loader_start(struct loader *loader, struct borrowed *thread, size_t buffer_bytes)
{
    struct subject *subject = thread->subject;
    uint64_t size = BUFFER_OFFSET + MAX(buffer_bytes, STACK_BYTES);
    int64_t region = borrow_system_call(
        thread, SYS_mmap,
        (uint64_t[6]){0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX});

    if (region < 0)
        return refuse(subject, "it cannot map memory: %s", strerror((int)-region));
    *loader = (struct loader){subject, (uint64_t)region, size, region + BUFFER_OFFSET, false};

    int error = furnish(loader, thread);
    if (!error && borrow_run(thread, loader->region, ON_DESK(loader, order)))
        return REFUSED; /* the region stays, since a thread may be in it */

    int failure = error ? 0 : (int)subject_word(subject, ON_DESK(loader, result));
    if (failure)
        error = refuse(subject, "it cannot start a thread: %s", strerror(failure));
    if (error)
        borrow_system_call(thread, SYS_munmap, (uint64_t[6]){loader->region, size});
    return error;
}

static bool give_order(const struct loader *loader, uint8_t order)
{
    return subject_write(loader->subject, ON_DESK(loader, order), &order, sizeof order);
}

static int await_result(const struct loader *loader)
{
    for (unsigned polls = 0; polls < POLLS; polls++) {
        uint8_t order;

        sleep_ns(POLL_NS);
        if (!subject_read(loader->subject, ON_DESK(loader, order), &order, sizeof order))
            return refuse(loader->subject, "it has ended, or started another program");
        if (order == ORDER_NONE)
            return 0;
    }
    return refuse(
        loader->subject,
        "the thread that loads the library has not answered for %.0f s; the program's own "
        "threads do not wait for it",
        to_seconds(PATIENCE_NS));
}

static int64_t make_call(struct loader *loader, struct call call)
{
    if (!loader->is_lost) {
        subject_write(loader->subject, ON_DESK(loader, call), &call, sizeof call);
        give_order(loader, ORDER_CALL);
        loader->is_lost = await_result(loader);
    }
    return loader->is_lost ? -ECANCELED
                           : (int64_t)subject_word(loader->subject, ON_DESK(loader, result));
}

int64_t loader_call(struct loader *loader, uint64_t function, uint64_t first, uint64_t second)
{
    return make_call(loader, (struct call){function, 0, {first, second}});
}

int64_t loader_system_call(struct loader *loader, uint64_t number, uint64_t first, uint64_t second,
                           uint64_t third)
{
    return make_call(loader,
                     (struct call){loader->subject->system_call, number, {first, second, third}});
}

uint64_t loader_put(struct loader *loader, const void *data, size_t size)
{
    if (!loader->is_lost && !subject_write(loader->subject, loader->buffer, data, size))
        loader->is_lost = refuse(loader->subject, "cannot write to its memory");
    return loader->buffer;
}

void loader_end(struct loader *loader)
{
    if (!loader->is_lost)
        give_order(loader, ORDER_END);
}

#endif
