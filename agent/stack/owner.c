#include "agent/stack/owner.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/base/memory.h"
#include "agent/stack/autograd.h"
#include "agent/stack/cpython.h"
#include "agent/stack/unwind.h"
#include "common/base.h"

enum {
    LINE_BYTES = 256, /* hold all of a thread's `syscall`, and the start of its `stat` */
    THREAD_STRUCT_WORDS = 256,
    THREAD_CPU_CLOCK = 6, /* the low 3 bits of such a clock's id, below the inverted tid */
};

void stack_owner_refresh(struct stack_owner *owner)
{
    owner->python_thread = python_can_be_read() ? (uintptr_t)cpython.this_thread() : 0;
}

void stack_owner_note(struct stack_owner *owner)
{
    uint32_t tid = (uint32_t)gettid();
    int saved_errno = errno;

    if (owner->tid != tid || owner->handle != pthread_self()) {
        uintptr_t bottom, top;

        owner->tid = 0;
        unwind_find_stack(&bottom, &top);
        owner->stack_bottom = bottom;
        owner->stack_top = top;
        owner->handle = pthread_self();
        owner->is_autograd = autograd_has_thread_name();
    }
    stack_owner_refresh(owner);
    owner->tid = tid;
    errno = saved_errno;
}

bool stack_owner_has_python(const struct stack_owner *owner)
{
    return owner->python_thread;
}

/* The kernel has such a clock only for the living threads of the caller's process. */
static bool read_cpu_clock(uint32_t tid, uint64_t *ns)
{
    struct timespec time;

    if (!tid || clock_gettime((clockid_t)(~tid << 3 | THREAD_CPU_CLOCK), &time))
        return false;
    *ns = (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
    return true;
}

bool stack_owner_is_alive(const struct stack_owner *owner)
{
    uint64_t ns;
    return read_cpu_clock(owner->tid, &ns);
}

uint64_t stack_owner_cpu_ns(const struct stack_owner *owner)
{
    uint64_t ns;
    return read_cpu_clock(owner->tid, &ns) ? ns : 0;
}

static bool read_task_file(uint32_t tid, const char *name, char line[LINE_BYTES])
{
    char path[64];

    snprintf(path, sizeof path, "/proc/self/task/%u/%s", tid, name);

    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;

    ssize_t size = read(file, line, LINE_BYTES - 1);
    close(file);
    line[MAX(size, 0)] = '\0';
    return size > 0;
}

void stack_owner_read_name(const struct stack_owner *owner, char *name, size_t size)
{
    char line[LINE_BYTES] = "";

    read_task_file(owner->tid, "comm", line);
    snprintf(name, size, "%.*s", (int)strcspn(line, "\n"), line);
}

/* glibc keeps the id in the struct that the handle points to, and the caller's own shows where. */
uint32_t stack_owner_tid_of(uintptr_t handle)
{
    uint32_t words[THREAD_STRUCT_WORDS], own = (uint32_t)gettid(), tid = 0;
    size_t count = peek(words, (const void *)pthread_self(), sizeof words) / sizeof *words;

    for (size_t i = 0; i < count; i++)
        if (words[i] == own)
            return peek(&tid, (const uint32_t *)handle + i, sizeof tid) == sizeof tid ? tid : 0;
    return 0;
}

bool stack_owner_is_running(const struct stack_owner *owner)
{
    char line[LINE_BYTES];

    if (!read_task_file(owner->tid, "stat", line))
        return stack_owner_is_alive(owner);

    /* The state follows the thread's name, which is in brackets and may hold any character. */
    const char *name_end = strrchr(line, ')');
    return !name_end || strncmp(name_end, ") R", 3) == 0;
}

/* The file says "running", or else has numbers that end with the two registers. */
bool stack_owner_is_blocked_at(const struct stack_owner *owner, struct blocked_at *place)
{
    char line[LINE_BYTES], *pc, *sp;
    uint32_t tid = owner->tid;

    if (!read_task_file(tid, "syscall", line) || !(pc = strrchr(line, ' ')))
        return false;
    *pc = '\0';
    if (!(sp = strrchr(line, ' ')))
        return false;
    place->sp = strtoul(sp + 1, NULL, 16);
    place->pc = strtoul(pc + 1, NULL, 16);
    return place->sp && place->pc && read_cpu_clock(tid, &place->cpu_ns);
}
