#include "collector/capture/usdt.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "bpf/settings.h"
#include "collector/util/embed.h"
#include "collector/util/fail.h"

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
    FOR_NAMES = 1 << 16,
    IF_PRESENT = 1 << 17,
    IF_LAST_IS_ABSENT = 1 << 18,
    NOT_REQUESTS = FOR_NAMES | IF_PRESENT | IF_LAST_IS_ABSENT,
};

struct probe {
    enum provider provider;
    unsigned use; /* a set of the above, and of enum request */
    const char *program, *provider_name, *name;
};

/* The probes that wake the agent come last, so that the others miss nothing. */
static const struct probe probes[] = {
    {PROVIDER_GPUTAP, FOR_NAMES, "on_request", "gputap", "repeat_names"},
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

static bool is_wanted(const struct usdt_reader *usdt, enum provider provider,
                      const struct probe *probe)
{
    return probe->provider == provider && !(probe->use & ~(usdt->requests | NOT_REQUESTS));
}

static int on_event(void *context, void *event, size_t size)
{
    struct usdt_reader *usdt = context;

    usdt->handler(usdt->context, event, size);
    /* Stop now and then, or a process that never pauses would keep us here for good. */
    usdt->bytes_left -= MIN(size, usdt->bytes_left);
    return usdt->bytes_left ? 0 : -EAGAIN;
}

static int describe_namespace(const struct usdt_reader *usdt)
{
    struct stat own;
    uint32_t zero = 0;

    if (stat("/proc/self/ns/pid", &own) || own.st_ino == HOST_PID_NAMESPACE)
        return 0;

    struct bpf_settings settings = {
        (uint64_t)major(own.st_dev) << KERNEL_MINOR_BITS | minor(own.st_dev), own.st_ino};
    return bpf_map_update_elem(bpf_object__find_map_fd_by_name(usdt->object, "settings"), &zero,
                               &settings, BPF_ANY);
}

int usdt_open(struct usdt_reader *usdt)
{
    struct bpf_program *program;

    if (!getenv("PARCAGPU_DEBUG"))
        libbpf_set_print(NULL);
    usdt->object =
        bpf_object__open_mem(bpf_programs, (size_t)(bpf_programs_end - bpf_programs), NULL);
    if (!usdt->object)
        return -errno;
    bpf_object__for_each_program (program, usdt->object)
        bpf_program__set_autoload(program, false);
    for (const struct probe *probe = probes; probe < probes + COUNT_OF(probes); probe++)
        if (is_wanted(usdt, usdt->provider, probe) || is_wanted(usdt, PROVIDER_PARCAGPU, probe))
            bpf_program__set_autoload(
                bpf_object__find_program_by_name(usdt->object, probe->program), true);

    struct bpf_map *events = bpf_object__find_map_by_name(usdt->object, "cupti_events");
    if (usdt->requests & (REQUEST_ALL | REQUEST_TIMELINE))
        bpf_map__set_max_entries(events, RING_BYTES_FOR_ALL);
    int error = bpf_object__load(usdt->object) ?: describe_namespace(usdt);
    if (error)
        return error;
    usdt->ring = ring_buffer__new(bpf_map__fd(events), on_event, usdt, NULL);
    return usdt->ring ? 0 : -errno;
}

void usdt_close(struct usdt_reader *usdt)
{
    ring_buffer__free(usdt->ring);
    bpf_object__close(usdt->object);
    usdt->ring = NULL;
    usdt->object = NULL;
}

const char *usdt_advice(int error)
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

static int attach_provider(struct usdt_reader *usdt, enum provider provider, const char *path,
                           pid_t pid, struct attachment *attachment)
{
    bool last_is_absent = false;

    for (const struct probe *probe = probes; probe < probes + COUNT_OF(probes); probe++) {
        if (!is_wanted(usdt, provider, probe) ||
            (probe->use & IF_LAST_IS_ABSENT && !last_is_absent))
            continue;

        struct bpf_link *link = attach_guarded(
            bpf_object__find_program_by_name(usdt->object, probe->program), pid, path, probe);
        last_is_absent = !link && errno == ENOENT && probe->use & IF_PRESENT;
        if (last_is_absent)
            continue;
        if (!link)
            return -errno ?: -EINVAL;
        if (probe->use & FOR_NAMES)
            vec_push(&attachment->name_requests, link);
        else
            vec_push(&attachment->links, link);
    }
    return 0;
}

int usdt_attach(struct usdt_reader *usdt, int library, pid_t pid, struct attachment *attachment)
{
    size_t name_requests = attachment->name_requests.count;
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", library);

    int error = attach_provider(usdt, usdt->provider, path, pid, attachment);
    /* Without even the first probe of ours, it may be parcagpu's own library. */
    if (error != -ENOENT || usdt->provider != PROVIDER_GPUTAP ||
        attachment->name_requests.count > name_requests)
        return error;
    error = attach_provider(usdt, PROVIDER_PARCAGPU, path, pid, attachment);
    if (!error && usdt->requests && pid != EVERY_PROCESS)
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

void usdt_end_name_request(struct attachment *attachment)
{
    destroy_links(&attachment->name_requests);
}

void usdt_detach(struct attachment *attachment)
{
    destroy_links(&attachment->links);
    usdt_end_name_request(attachment);
}

static bool drain(void *self, event_handler *handler, void *context)
{
    struct usdt_reader *usdt = self;

    usdt->handler = handler;
    usdt->context = context;
    usdt->bytes_left = BYTES_PER_ROUND;
    return ring_buffer__consume(usdt->ring) >= 0;
}

static int losses_map(const struct usdt_reader *usdt)
{
    return bpf_object__find_map_fd_by_name(usdt->object, "losses");
}

void usdt_forget_losses(const struct usdt_reader *usdt, pid_t pid)
{
    bpf_map_delete_elem(losses_map(usdt), &pid);
}

static void each_loss(void *self, losses_handler *visit, void *context)
{
    const struct usdt_reader *usdt = self;
    int map = losses_map(usdt);
    struct gputap_losses losses;
    uint32_t pid;

    for (int i = 0; i < MOST_LOSS_ENTRIES && !bpf_map_get_next_key(map, i ? &pid : NULL, &pid); i++)
        if (!bpf_map_lookup_elem(map, &pid, &losses) && (losses.events || losses.unreadable))
            visit(context, pid, &losses);
}

struct transport usdt_transport(struct usdt_reader *usdt)
{
    return (struct transport){usdt, ring_buffer__epoll_fd(usdt->ring), POLL_MS, drain, each_loss};
}
