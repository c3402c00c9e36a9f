#include "collector/capture/tap.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "bpf/settings.h"
#include "collector/util/embed.h"

EMBED(bpf_programs, BPF_OBJECT);

#define HOST_PID_NAMESPACE 0xeffffffcU /* its inode is fixed */

enum {
    POLL_MS = 20,
    RING_BYTES_FOR_ALL = 128 << 20,
    BYTES_PER_ROUND = 8 << 20,
    MOST_LOSS_ENTRIES = 32768,
    KERNEL_MINOR_BITS = 20,
};

enum {
    ALWAYS = 0,
    FOR_GREETING = 1 << 16,
    IF_PRESENT = 1 << 17,
    IF_LAST_IS_ABSENT = 1 << 18,
    NOT_REQUESTS = FOR_GREETING | IF_PRESENT | IF_LAST_IS_ABSENT,
};

struct probe {
    enum provider provider;
    unsigned use; /* a set of the above, and of enum request */
    const char *program, *provider_name, *name;
};

/* The probes that wake the agent come last, so that the others miss nothing. */
static const struct probe probes[] = {
    {PROVIDER_GPUTAP, FOR_GREETING, "on_request", "gputap", "repeat_names"},
    {PROVIDER_GPUTAP, REQUEST_ALL, "on_request", "gputap", "keep_all"},
    {PROVIDER_GPUTAP, REQUEST_TIMELINE, "on_request", "gputap", "timeline"},
    {PROVIDER_GPUTAP, REQUEST_PC_SAMPLING, "on_request", "gputap", "pc_sampling"},
    {PROVIDER_GPUTAP, ALWAYS, "on_message", "gputap", "message"},
    {PROVIDER_PARCAGPU, REQUEST_ALL | IF_PRESENT, "on_request", "gputap", "keep_all"},
    {PROVIDER_PARCAGPU, IF_PRESENT, "on_parcagpu_error", "parcagpu", "error"},
    {PROVIDER_PARCAGPU, IF_PRESENT, "on_parcagpu_batch", "parcagpu", "activity_batch"},
    {PROVIDER_PARCAGPU, IF_LAST_IS_ABSENT, "on_parcagpu_kernel", "parcagpu", "kernel_executed"},
    {PROVIDER_PARCAGPU, ALWAYS, "on_parcagpu_correlation", "parcagpu", "cuda_correlation"},
};

static bool is_wanted(const struct tap *tap, enum provider provider, const struct probe *probe)
{
    return probe->provider == provider && !(probe->use & ~(tap->requests | NOT_REQUESTS));
}

static int on_event(void *context, void *event, size_t size)
{
    struct tap *tap = context;

    tap->handler(tap->context, event, size);
    /* Stop now and then, or a process that never pauses would keep us here for good. */
    tap->bytes_left -= MIN(size, tap->bytes_left);
    return tap->bytes_left ? 0 : -EAGAIN;
}

static int describe_namespace(const struct tap *tap)
{
    struct stat own;
    uint32_t zero = 0;

    if (stat("/proc/self/ns/pid", &own) || own.st_ino == HOST_PID_NAMESPACE)
        return 0;

    struct bpf_settings settings = {
        (uint64_t)major(own.st_dev) << KERNEL_MINOR_BITS | minor(own.st_dev), own.st_ino};
    return bpf_map_update_elem(bpf_object__find_map_fd_by_name(tap->object, "settings"), &zero,
                               &settings, BPF_ANY);
}

int tap_open(struct tap *tap)
{
    struct bpf_program *program;

    if (!getenv("PARCAGPU_DEBUG"))
        libbpf_set_print(NULL);
    tap->object =
        bpf_object__open_mem(bpf_programs, (size_t)(bpf_programs_end - bpf_programs), NULL);
    if (!tap->object)
        return -errno;
    bpf_object__for_each_program (program, tap->object)
        bpf_program__set_autoload(program, false);
    for (const struct probe *probe = probes; probe < probes + COUNT_OF(probes); probe++)
        if (is_wanted(tap, tap->provider, probe) || is_wanted(tap, PROVIDER_PARCAGPU, probe))
            bpf_program__set_autoload(bpf_object__find_program_by_name(tap->object, probe->program),
                                      true);

    struct bpf_map *events = bpf_object__find_map_by_name(tap->object, "cupti_events");
    if (tap->requests & (REQUEST_ALL | REQUEST_TIMELINE))
        bpf_map__set_max_entries(events, RING_BYTES_FOR_ALL);
    int error = bpf_object__load(tap->object) ?: describe_namespace(tap);
    if (error)
        return error;
    tap->ring = ring_buffer__new(bpf_map__fd(events), on_event, tap, NULL);
    return tap->ring ? 0 : -errno;
}

void tap_close(struct tap *tap)
{
    ring_buffer__free(tap->ring);
    bpf_object__close(tap->object);
    tap->ring = NULL;
    tap->object = NULL;
}

const char *tap_advice(int error)
{
    switch (-error) {
    case EPERM:
    case EACCES:
        return "run gputap with sudo; in a container, add the capability SYS_ADMIN";
    case ENOENT:
        return "the library has no such probes, or the kernel has no uprobes "
               "(CONFIG_UPROBE_EVENTS)";
    case ENOEXEC:
        return "the library is damaged";
    default:
        return "gputap needs Linux 5.15 or later with BPF and uprobes; PARCAGPU_DEBUG=1 shows "
               "libbpf's log";
    }
}

static sigjmp_buf bad_library;

static void on_fault(int signal)
{
    siglongjmp(bad_library, signal);
}

/* libbpf maps the library to read its notes, and its owner can cut it short meanwhile. */
static struct bpf_link *attach_guarded(struct bpf_program *program, pid_t pid, const char *path,
                                       const struct probe *probe)
{
    LIBBPF_OPTS(bpf_usdt_opts, options, .usdt_cookie = (uint64_t)MAX(pid, 0));
    struct sigaction guard = {.sa_handler = on_fault}, old_bus, old_segv;
    struct bpf_link *volatile link = NULL;

    sigaction(SIGBUS, &guard, &old_bus);
    sigaction(SIGSEGV, &guard, &old_segv);
    if (sigsetjmp(bad_library, true))
        errno = ENOEXEC;
    else
        link = bpf_program__attach_usdt(program, pid, path, probe->provider_name, probe->name,
                                        &options);
    sigaction(SIGBUS, &old_bus, NULL);
    sigaction(SIGSEGV, &old_segv, NULL);
    return link;
}

static int attach_provider(struct tap *tap, enum provider provider, const char *path, pid_t pid,
                           struct attachment *attachment)
{
    bool last_is_absent = false;

    for (const struct probe *probe = probes; probe < probes + COUNT_OF(probes); probe++) {
        if (!is_wanted(tap, provider, probe) || (probe->use & IF_LAST_IS_ABSENT && !last_is_absent))
            continue;

        struct bpf_link *link = attach_guarded(
            bpf_object__find_program_by_name(tap->object, probe->program), pid, path, probe);
        last_is_absent = !link && errno == ENOENT && probe->use & IF_PRESENT;
        if (last_is_absent)
            continue;
        if (!link)
            return -errno ?: -EINVAL;
        if (probe->use & FOR_GREETING)
            vec_push(&attachment->greetings, link);
        else
            vec_push(&attachment->links, link);
    }
    return 0;
}

int tap_attach(struct tap *tap, int library, pid_t pid, struct attachment *attachment)
{
    size_t greetings = attachment->greetings.count;
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", library);

    int error = attach_provider(tap, tap->provider, path, pid, attachment);
    /* Without even the first probe of ours, it may be parcagpu's own library. */
    if (error != -ENOENT || tap->provider != PROVIDER_GPUTAP ||
        attachment->greetings.count > greetings)
        return error;
    error = attach_provider(tap, PROVIDER_PARCAGPU, path, pid, attachment);
    if (!error && tap->requests && pid != EVERY_PROCESS)
        say("warning: the library in PID %d has only provider parcagpu, which samples kernels and "
            "takes no requests",
            pid);
    return error;
}

static void destroy_links(struct links *links)
{
    while (links->count)
        bpf_link__destroy(links->at[--links->count]);
    vec_free(links);
}

void tap_end_greeting(struct attachment *attachment)
{
    destroy_links(&attachment->greetings);
}

void tap_detach(struct attachment *attachment)
{
    destroy_links(&attachment->links);
    tap_end_greeting(attachment);
}

static bool drain(void *self, event_handler *handler, void *context)
{
    struct tap *tap = self;

    tap->handler = handler;
    tap->context = context;
    tap->bytes_left = BYTES_PER_ROUND;
    return ring_buffer__consume(tap->ring) >= 0;
}

static int losses_map(const struct tap *tap)
{
    return bpf_object__find_map_fd_by_name(tap->object, "losses");
}

void tap_forget_losses(const struct tap *tap, pid_t pid)
{
    bpf_map_delete_elem(losses_map(tap), &pid);
}

static void each_loss(void *self, losses_handler *visit, void *context)
{
    const struct tap *tap = self;
    int map = losses_map(tap);
    struct gputap_losses losses;
    uint32_t pid;

    for (int i = 0; i < MOST_LOSS_ENTRIES && !bpf_map_get_next_key(map, i ? &pid : NULL, &pid); i++)
        if (!bpf_map_lookup_elem(map, &pid, &losses) && (losses.events || losses.unreadable))
            visit(context, pid, &losses);
}

struct transport tap_transport(struct tap *tap)
{
    return (struct transport){tap, ring_buffer__epoll_fd(tap->ring), POLL_MS, drain, each_loss};
}
