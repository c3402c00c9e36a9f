/* Preloaded into the injector: kills it just before its call of ptrace number KILL_AT. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>

long ptrace(int request, pid_t tid, void *address, void *data);

long ptrace(int request, pid_t tid, void *address, void *data)
{
    static long calls;
    __typeof__(&ptrace) real = dlsym(RTLD_NEXT, "ptrace");

    if (++calls == strtol(getenv("KILL_AT") ?: "0", NULL, 10))
        raise(SIGKILL);
    return real(request, tid, address, data);
}
