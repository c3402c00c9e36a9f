#include "collector/inject/threads.h"

#include <dirent.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collector/util/files.h"
#include "collector/util/prefix.h"

#ifdef __x86_64__

enum {
    MOST_THREADS = 4096,
    STATUS_BYTES = 1 << 20, /* a user can be in 65,536 groups, which come before these fields */
};

/* The rest of a line of the status. The thread's name is there too, but with newlines escaped. */
static const char *field(const char *status, const char *heading)
{
    const char *line = strstr(status, heading);

    return line ? line + strlen(heading) : "";
}

static long last_number(const char *line)
{
    long number = 0;

    for (char *end; *line == '\t'; line = end)
        number = strtol(line + 1, &end, 10);
    return number;
}

static bool read_thread(pid_t tid, char status[static STATUS_BYTES], struct thread *thread)
{
    if (read_proc(tid, "status", status, STATUS_BYTES) <= 0)
        return false;
    *thread = (struct thread){
        .tid = tid,
        .inner_tid = (pid_t)last_number(field(status, "\nNSpid:")) ?: tid,
        .tracer = (pid_t)last_number(field(status, "\nTracerPid:")),
        .is_stopped = has_prefix(field(status, "\nState:\t"), "T"),
        .has_shadow_stack = has_prefix(field(status, "\nx86_Thread_features:\t"), "shstk"),
        .seccomp_mode = (unsigned)last_number(field(status, "\nSeccomp:")),
        .seccomp_filters = (unsigned)last_number(field(status, "\nSeccomp_filters:")),
    };
    return true;
}

void threads_read(struct threads *threads, pid_t pid)
{
    char *path = format_text("/proc/%d/task", pid), *status = reallocate(NULL, STATUS_BYTES, 1);
    DIR *tasks = opendir(path);
    struct thread thread;

    threads->count = 0;
    for (const struct dirent *entry;
         tasks && threads->count < MOST_THREADS && (entry = readdir(tasks));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (tid > 0 && tid != pid && read_thread(tid, status, &thread))
            vec_push(threads, thread);
    }
    if (read_thread(pid, status, &thread))
        vec_push(threads, thread);
    if (tasks)
        closedir(tasks);
    free(status);
    free(path);
}

/* A socket's timeout would start again, and other files' reads can end short. */
static bool is_plain_stream(pid_t tid, uint64_t fd)
{
    char path[64], file[32] = "";

    snprintf(path, sizeof path, "/proc/%d/fd/%" PRIu32, tid, (uint32_t)fd);
    return readlink(path, file, sizeof file - 1) > 0 &&
           (has_prefix(file, "pipe:") || has_prefix(file, "anon_inode:[eventfd]") ||
            has_prefix(file, "/dev/pts/"));
}

bool is_plain_wait(pid_t tid, uint64_t number, const uint64_t arguments[static 4])
{
    switch (number) {
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall: /* the rest of a sleep, a poll or a timed futex wait */
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_wait4:
    case SYS_waitid:
        return true;
    case SYS_futex: /* for conditions, semaphores and joins; glibc's locks use FUTEX_WAIT */
        return ((int)arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    case SYS_epoll_wait: /* the kernel forgets how much of these calls' timeouts was left */
    case SYS_epoll_pwait:
        return (int)arguments[3] < 0;
    case SYS_rt_sigtimedwait:
        return !arguments[2];
    case SYS_read:
        return is_plain_stream(tid, arguments[0]);
    default:
        return false;
    }
}

/* The file reads "running", or has the call's number and its arguments. */
enum activity thread_activity(pid_t tid)
{
    uint64_t arguments[4];
    char text[256], *at;

    if (read_proc(tid, "syscall", text, sizeof text) <= 0)
        return THREAD_UNFIT;
    if (has_prefix(text, "running"))
        return THREAD_RUNNING;

    uint64_t number = strtoull(text, &at, 10);
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        arguments[i] = strtoull(at, &at, 16);
    return is_plain_wait(tid, number, arguments) ? THREAD_WAITING : THREAD_UNFIT;
}

#endif
