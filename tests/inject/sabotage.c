/*
 * Preloaded into the injector. Just before its call of ptrace number STEP, this tells the test.
 * Then it sends the program SIGTERM if SIGNALS is set, and otherwise kills the injector.
 */
#include <dlfcn.h>
#include <linux/ptrace.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector/util/helper.h"

long ptrace(int request, pid_t tid, void *address, void *data);

long ptrace(int request, pid_t tid, void *address, void *data)
{
    static long calls;
    __typeof__(&ptrace) real = dlsym(RTLD_NEXT, "ptrace");

    if (request != PTRACE_GET_SYSCALL_INFO && ++calls == strtol(getenv("STEP") ?: "0", NULL, 10) &&
        write(HELPER_SOCKET, "now", 3) > 0) {
        if (getenv("SIGNALS"))
            kill(tid, SIGTERM);
        else
            raise(SIGKILL);
    }
    return real(request, tid, address, data);
}
