/* How the agent gets into a process: from the driver, by LD_PRELOAD, or by `record --inject`. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "agent/base/log.h"
#include "agent/base/options.h"
#include "agent/base/state.h"
#include "agent/worker.h"
#include "common/hash.h"

#define LATE_PATH "/proc/*/task/*/fd/*" /* by which collector/inject/payload.c loads the agent */

static void initialize(bool is_late)
{
    if (getrandom(&agent.instance, sizeof agent.instance, GRND_NONBLOCK) < 0)
        agent.instance = hash_mix(clock_ns(CLOCK_REALTIME), (uint64_t)getpid());
    options_read(environ);
    log_debug("version " GPUTAP_VERSION " loaded; limits of %g eager and %g graph launches/s",
              (double)options.rate_limit[EAGER], (double)options.rate_limit[GRAPH]);
    worker_start(is_late);
}

static void initialize_in_driver(void)
{
    initialize(false);
}

static void initialize_late(void)
{
    initialize(true);
}

static void start_once(void (*function)(void))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno, cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_once(&once, function);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

/* The driver calls this from cuInit. It always succeeds: a fault only turns profiling off. */
__attribute__((visibility("default"))) int InitializeInjection(void);

int InitializeInjection(void)
{
    start_once(initialize_in_driver);
    return 1;
}

/*
 * `record --inject` loads the agent on a thread of its own, into a process that has started CUDA.
 * Starting as part of the load means that no process is left with an agent that never answers.
 */
__attribute__((constructor)) static void start_if_injected_late(void)
{
    int saved_errno = errno;
    Dl_info self;

    if (dladdr(&agent, &self) && fnmatch(LATE_PATH, self.dli_fname, FNM_PATHNAME) == 0)
        start_once(initialize_late);
    errno = saved_errno;
}

/*
 * When preloaded, asks the driver and NVTX to inject this library, and does no more until they
 * do. Loaded any other way, it leaves the environment alone: other threads may be reading it.
 */
__attribute__((constructor)) static void request_injection(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    int saved_errno = errno;
    char path[PATH_MAX];
    Dl_info self;

    if (preloaded && dladdr(&agent, &self) && strstr(preloaded, basename(self.dli_fname)) &&
        realpath(self.dli_fname, path)) {
        setenv("CUDA_INJECTION64_PATH", path, 0);
        if (strcmp(getenv("CUDA_INJECTION64_PATH") ?: "", path) == 0)
            setenv("NVTX_INJECTION64_PATH", path, 0);
    }
    errno = saved_errno;
}
