#include "collector/symbols/helper.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collector/symbols/elf.h"
#include "collector/util/demangle.h"
#include "collector/util/vec.h"

#define NOBODY 65534
#define MOST_HEAP_BYTES (4ULL << 30)

enum {
    SOCKET_FD = 3
};

union descriptors {
    struct cmsghdr header;
    char space[CMSG_SPACE(2 * sizeof(int))];
};

int helper_send(int socket, const struct symbol_request *request, const int files[2])
{
    struct iovec data = {(void *)request, offsetof(struct symbol_request, path)};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    union descriptors control = {.space = {0}};

    if (files) {
        data.iov_len += strlen(request->path);
        control.header.cmsg_len = CMSG_LEN(2 * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), files, 2 * sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static bool receive(struct symbol_request *request, int files[2])
{
    struct iovec data = {request, sizeof *request - 1};
    union descriptors control;
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};

    memset(request, 0, sizeof *request);
    files[0] = files[1] = -1;
    if (recvmsg(SOCKET_FD, &message, 0) <= 0)
        return false;
    if (message.msg_controllen >= CMSG_LEN(2 * sizeof(int)))
        memcpy(files, CMSG_DATA(&control.header), 2 * sizeof(int));
    return request->module < MAX_MODULES;
}

static void put_string(struct bytes *reply, const char *text)
{
    bytes_put(reply, text, strnlen(text, SYMBOL_TEXT_MAX));
    bytes_put(reply, "", 1);
}

static void add_symbol(void *context, const char *function, const char *file, unsigned line)
{
    struct bytes *reply = context;
    size_t before = reply->count;
    uint32_t number = line;
    char *name = demangle(function);

    bytes_put(reply, &number, sizeof number);
    put_string(reply, name);
    put_string(reply, file ?: "");
    if (reply->count > SYMBOL_REPLY_MAX)
        reply->count = before;
    free(name);
}

static void serve(void)
{
    static struct elf_module *modules[MAX_MODULES];
    struct symbol_request request;
    struct bytes reply = {0};
    int files[2];

    while (receive(&request, files)) {
        if (!modules[request.module])
            modules[request.module] = elf_module_open(files[0], files[1], request.path);
        close(files[1]);
        reply.count = 0;
        bytes_put(&reply, "", 1);
        elf_module_lookup(modules[request.module], request.offset, add_symbol, &reply);
        if (send(SOCKET_FD, reply.at, reply.count, MSG_NOSIGNAL) < 0)
            break;
    }
    vec_free(&reply);
}

#define DENY(call)                                                                                 \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),                                               \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES)

/*
 * libdw follows paths that a file names, for split and shared debug information. With only
 * openat2 left, which our code confines to the profiled process's root, it finds none of them.
 */
static int confine(void)
{
    static struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
#ifdef SYS_open
        DENY(SYS_open),
#endif
        DENY(SYS_openat),
        DENY(SYS_execve),
        DENY(SYS_execveat),
        DENY(SYS_socket),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {{0}};

    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
#ifndef SANITIZED /* whose shadow memory would count */
    setrlimit(RLIMIT_DATA, &(struct rlimit){MOST_HEAP_BYTES, MOST_HEAP_BYTES});
#endif
    /* Without CAP_SETUID we keep our user, and still lose every capability. */
    if (geteuid() == 0 && !setgroups(0, NULL) && !setgid(NOBODY) && setuid(NOBODY) &&
        errno != EPERM)
        return -1;
    return syscall(SYS_capset, &header, none) || prctl(PR_SET_PDEATHSIG, SIGKILL) ||
           prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 &(struct sock_fprog){COUNT_OF(filter), filter});
}

pid_t helper_start(int *socket)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return -errno;

    pid_t pid = fork();
    if (pid == 0) {
        /* The helper must not keep our probes attached, or our files and standard streams open. */
        dup2(ends[1], SOCKET_FD);
        closefrom(SOCKET_FD + 1);
        for (int fd = 0; fd < SOCKET_FD; fd++)
            close(fd);
        prctl(PR_SET_NAME, "gputap-symbols");
        if (confine() == 0)
            serve();
        _exit(0);
    }
    pid = pid < 0 ? -errno : pid;
    close(ends[1]);
    if (pid < 0)
        close(ends[0]);
    else
        *socket = ends[0];
    return pid;
}
