/* gputap doctor */
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <unistd.h>

#include "collector/commands/commands.h"
#include "collector/util/escape.h"
#include "collector/util/fail.h"
#include "collector/util/files.h"
#include "collector/util/prefix.h"
#include "common/cupti_find.h"
#include "common/cupti_quirks.h"

#define CUPTI_CURE                                                                                 \
    "install the CUDA toolkit's CUPTI or pip's nvidia-cuda-cupti, and set GPUTAP_CUPTI_PATH if "   \
    "it is somewhere unusual. PyTorch and JAX bring their own, and need nothing"

#define COARSER "profiles are coarser, with times from CUDA events alone"
#define VISITS "it comes for short visits, and leaves again"
#define RESIDENT VISITS ". Only resident tracing, as for Parca's collector, "

enum verdict {
    GOOD,
    WARNING,
    BAD
};

struct found_cupti {
    char *path;
    uint32_t version;
    bool is_simulated;
};

/* `cure` may be NULL. Returns whether the check failed. */
PRINTF_LIKE(4)
static bool tell(enum verdict verdict, const char *check, const char *cure, const char *format, ...)
{
    static const char *const marks[] = {"ok", "note", "FAIL"};
    char finding[1024];
    va_list values;

    va_start(values, format);
    vsnprintf(finding, sizeof finding, format, values);
    va_end(values);
    printf("%-5s %-8s", marks[verdict], check);
    put_text(stdout, finding);
    if (cure)
        printf("\n%14sCure: %s.", "", cure);
    putchar('\n');
    return verdict == BAD;
}

static bool check_driver(int *major)
{
    static const char cure[] = "install NVIDIA's driver; start a container with --gpus";
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    int (*get_version)(int *) = driver ? dlsym(driver, "cuDriverGetVersion") : NULL;
    int version = 0;

    if (!get_version || get_version(&version) || !version)
        return tell(BAD, "driver", cure, "there is no working libcuda.so.1");
    if (version < 12000)
        return tell(BAD, "driver", "upgrade to driver 525 or later", "it supports only CUDA %d",
                    version / 1000);
    *major = MIN(version / 1000, *major);
    if (access("/dev/nvidiactl", F_OK) && access("/dev/dxg", F_OK))
        return tell(BAD, "driver", cure, "libcuda.so.1 is there, but /dev/nvidiactl is not");
    return tell(GOOD, "driver", NULL, "supports CUDA %d.%d", version / 1000, version % 1000 / 10);
}

static bool try_cupti(const char *path, void *context)
{
    struct found_cupti *found = context;
    void *library = dlopen(path, RTLD_LAZY);
    int (*get_version)(uint32_t *) = library ? dlsym(library, "cuptiGetVersion") : NULL;
    Dl_info where;

    if (!get_version || get_version(&found->version) || !dladdr((void *)get_version, &where))
        return false;
    found->version = cupti_true_version(library, found->version);
    found->path = format_text("%s", where.dli_fname);
    found->is_simulated = dlsym(library, "simulatedCupti");
    return true;
}

/* The agent finds a wheel's CUPTI from the libraries of the program; we have only the venv to go
 * by. */
static bool find_in_environment(int major, struct found_cupti *found)
{
    char *pattern = format_text("%s/lib/python3*/site-packages/nvidia/cu*/lib",
                                getenv("VIRTUAL_ENV") ?: "/usr/local");
    glob_t matches = {0};

    glob(pattern, 0, NULL, &matches);
    for (size_t i = 0; i < matches.gl_pathc && !found->path; i++)
        cupti_find_at(matches.gl_pathv[i], major, try_cupti, found);
    globfree(&matches);
    free(pattern);
    return found->path;
}

static void judge_cupti(const struct found_cupti *found)
{
    const char *cure = NULL, *mode = VISITS;
    char name[32];

    if (cupti_has_quirk(found->version, QUIRK_UNSUPPORTED)) {
        mode = "only versions 12 and 13 are supported, so " COARSER;
        cure = CUPTI_CURE;
    } else if (cupti_has_quirk(found->version, QUIRK_CANNOT_VISIT)) {
        mode = "it cannot make visits, so " COARSER
               ", unless GPUTAP_TRACING=continuous has it trace every kernel";
        cure = "use CUPTI 12.8 or later";
    } else if (cupti_has_quirk(found->version, QUIRK_FAILS_THREADED_GRAPHS)) {
        mode = RESIDENT "is refused unless GPUTAP_TRACING=continuous allows it, since it can fail "
                        "a program that launches graphs from several threads";
    } else if (cupti_has_quirk(found->version, QUIRK_CANNOT_STOP_TRACING)) {
        mode = RESIDENT "falls back to continuous tracing, which costs much more and lasts until "
                        "the program ends";
    }
    tell(cure ? WARNING : GOOD, "CUPTI", cure, "%s%s, %s: %s",
         cupti_version_name(found->version, name), found->is_simulated ? " (simulated)" : "",
         found->path, mode);
}

/* The agent gives a profile without CUPTI too, so nothing here is a failure. */
static void check_cupti(int major)
{
    const char *wanted = getenv("GPUTAP_CUPTI_PATH");
    struct found_cupti found = {0};

    if (wanted && *wanted && !cupti_find_at(wanted, major, try_cupti, &found))
        tell(WARNING, "CUPTI", "set it to libcupti.so or its directory, or unset it",
             "GPUTAP_CUPTI_PATH=%s has no CUPTI that this driver can use, so " COARSER, wanted);
    else if (found.path || find_in_environment(major, &found) ||
             cupti_find(major, try_cupti, &found))
        judge_cupti(&found);
    else
        tell(WARNING, "CUPTI", CUPTI_CURE, "libcupti.so was not found, so " COARSER);
    free(found.path);
}

/* Attaches for real, but to this process alone, which wakes no agent. */
static bool check_bpf(const char *library, bool is_needed)
{
    struct usdt_reader usdt = {0};
    struct attachment attachment = {0};
    int error = usdt_open(&usdt), file = library ? open(library, O_RDONLY | O_CLOEXEC) : -1;
    const char *step = error ? "load the BPF programs" : "attach to the agent's probes";

    if (!error && file >= 0)
        error = usdt_attach(&usdt, file, getpid(), &attachment);
    usdt_detach(&attachment);
    usdt_close(&usdt);
    if (file >= 0)
        close(file);
    if (error)
        return tell(is_needed ? BAD : WARNING, "BPF", usdt_advice(error),
                    "cannot %s: %s. `gputap record -- COMMAND` works without, through shared "
                    "memory; running processes cannot be profiled",
                    step, strerror(-error));
    return tell(GOOD, "BPF", NULL, file >= 0 ? "programs load and probes attach" : "programs load");
}

static bool has_capability_for_counters(pid_t pid)
{
    static const char field[] = "CapEff:";
    char status[4096];
    const char *found =
        read_proc(pid, "status", status, sizeof status) > 0 ? strstr(status, field) : NULL;

    return found && strtoull(found + strlen(field), NULL, 16) &
                        (UINT64_C(1) << CAP_SYS_ADMIN | UINT64_C(1) << CAP_PERFMON);
}

/* It is the profiled program that needs them, and under sudo that runs as the user. */
static void check_counters(pid_t pid)
{
    FILE *parameters = fopen("/proc/driver/nvidia/params", "re");
    bool is_open = false, is_known = false;
    char line[256];
    uid_t uid;
    gid_t gid;

    while (parameters && fgets(line, sizeof line, parameters)) {
        is_known |= has_prefix(line, "RmProfilingAdminOnly:");
        is_open |= strcmp(line, "RmProfilingAdminOnly: 0\n") == 0;
    }
    if (parameters)
        fclose(parameters);
    if (is_open)
        tell(GOOD, "PC", NULL, "the driver lets every user read performance counters");
    else if (is_known && (pid || !invoking_user(&uid, &gid)) &&
             has_capability_for_counters(pid ?: getpid()))
        tell(GOOD, "PC", NULL,
             "the driver keeps performance counters to administrators, and %s is one",
             pid ? "the process" : "this user");
    else
        tell(WARNING, "PC",
             "load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0, or give the "
             "program CAP_SYS_ADMIN",
             "the driver %s performance counters, which only --pc and --counters need",
             is_known ? "denies" : "does not say whether it allows");
}

static bool check_process(pid_t pid)
{
    char *why = explain_missing_agent(pid);
    struct maps maps = {0};

    if (why) {
        tell(BAD, "process", NULL, "%s", why);
        free(why);
        return true;
    }
    maps_read(&maps, pid);
    vec_each (mapping, &maps)
        if (is_agent(mapping))
            tell(GOOD, "process", NULL, "PID %d has %s%s", pid, mapping->path,
                 maps_find_file(&maps, SIMULATED_DRIVER) ? ", and a simulated GPU" : "");

    const struct mapping *cupti = maps_find_file(&maps, "libcupti");
    if (cupti)
        tell(GOOD, "process", NULL, "it has loaded %s, so the agent uses that CUPTI", cupti->path);
    maps_free(&maps);
    return false;
}

int run_doctor(const struct arguments *arguments)
{
    double pid = arguments->session.pid;
    const char *why =
        arguments->operand_count ? parse_whole_number(arguments->operands[0], 1, &pid) : NULL;
    int major = 13;

    if (why)
        return fail(EXIT_USAGE, "PID \"%s\": %s", arguments->operands[0], why);

    char *library = library_find();
    bool failed = check_driver(&major);
    check_cupti(major);
    failed |= tell(library ? GOOD : BAD, "agent", NULL, "%s", library ?: NO_LIBRARY_ADVICE);
    failed |= check_bpf(library, pid != 0);
    check_counters((pid_t)pid);
    if (pid)
        failed |= check_process((pid_t)pid);
    free(library);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
