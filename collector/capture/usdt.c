#include "collector/capture/usdt.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "bpf/settings.h"
#include "collector/util/async_close.h"
#include "collector/util/embed.h"
#include "collector/util/fail.h"
#include "collector/util/files.h"
#include "collector/util/task.h"

EMBED(bpf_programs, BPF_OBJECT);

#define HOST_PID_NAMESPACE 0xeffffffcU /* its inode is fixed */

enum {
    POLL_MS = 20,
    RING_BYTES_FOR_ALL = 128 << 20,
    BYTES_PER_ROUND = 8 << 20,
    MOST_LOSS_ENTRIES = 32768,
    MOST_IN_BATCH = 64,
    HELPER_START_MS = 200, /* at most, for which a batch waits */
    MOST_HOLDERS = 16,
    FEWEST_FOR_HOLDER = 8, /* links */
    MOST_SITES = 16,       /* of one probe */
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

/*
 * Requests come before the probes that wake the agent, so that it misses none. The request for
 * names comes after them, since the agent repeats some things only once for it.
 */
static const struct probe probes[] = {
    {PROVIDER_GPUTAP, REQUEST_ALL, "on_request", "gputap", "keep_all"},
    {PROVIDER_GPUTAP, REQUEST_TIMELINE, "on_request", "gputap", "timeline"},
    {PROVIDER_GPUTAP, REQUEST_PC_SAMPLING, "on_request", "gputap", "pc_sampling"},
    {PROVIDER_GPUTAP, REQUEST_OPTIONAL_TIMELINE, "on_request", "gputap", "optional_timeline"},
    {PROVIDER_GPUTAP, ALWAYS, "on_message", "gputap", "message"},
    {PROVIDER_GPUTAP, FOR_NAMES, "on_request", "gputap", "repeat_names"},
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
    usdt->taken_specs = allocate(PROBE_SPECS, sizeof *usdt->taken_specs);
    uprobe_prepare(usdt->object);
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
    free(usdt->taken_specs);
    usdt->taken_specs = NULL;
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
    case EMFILE:
    case ENFILE:
        return DESCRIPTOR_ADVICE;
    default:
        return "gputap needs Linux 5.15 or later with BPF and uprobes; PARCAGPU_DEBUG=1 shows "
               "libbpf's log";
    }
}

/* Entries are taken in turn, so that none is used again while the kernel removes its probe. */
static int store_spec(struct usdt_reader *usdt, struct probe_spec spec, pid_t pid)
{
    int map = bpf_object__find_map_fd_by_name(usdt->object, "__bpf_usdt_specs");

    spec.cookie = (uint64_t)MAX(pid, 0);
    for (int tries = 0; tries < PROBE_SPECS; tries++) {
        uint32_t id = usdt->next_spec++ % PROBE_SPECS;
        if (!usdt->taken_specs[id])
            return bpf_map_update_elem(map, &id, &spec, BPF_ANY) ?: (int)id;
    }
    return -ENOSPC;
}

/* Returns -ENOENT if there is no such probe. */
static int attach_probe(struct usdt_reader *usdt, const struct probe *probe,
                        const struct probed_file *library, pid_t pid, struct attachment *attachment)
{
    struct links *links = probe->use & FOR_NAMES ? &attachment->name_requests : &attachment->links;
    struct bpf_program *program = bpf_object__find_program_by_name(usdt->object, probe->program);
    size_t before = links->count;
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", library->path);
    vec_each (site, &library->sites) {
        if (strcmp(site->provider, probe->provider_name) != 0 ||
            strcmp(site->name, probe->name) != 0)
            continue;

        int id = site->has_spec && links->count < before + MOST_SITES
                     ? store_spec(usdt, site->spec, pid)
                     : -ENOEXEC;
        if (id < 0)
            return id;

        struct uprobe_place place = {path, site->offset, site->semaphore_offset, pid};
        struct probe_link link = {.spec_is_taken = &usdt->taken_specs[id]};
        int error = uprobe_attach(&link.uprobe, program, &place, (uint64_t)id);
        if (error)
            return error;
        usdt->taken_specs[id] = true;
        vec_push(links, link);
    }
    return links->count > before ? 0 : -ENOENT;
}

static int attach_provider(struct usdt_reader *usdt, enum provider provider,
                           const struct probed_file *library, pid_t pid,
                           struct attachment *attachment)
{
    bool last_is_absent = false;

    for (const struct probe *probe = probes; probe < probes + COUNT_OF(probes); probe++) {
        if (!is_wanted(usdt, provider, probe) ||
            (probe->use & IF_LAST_IS_ABSENT && !last_is_absent))
            continue;

        int error = attach_probe(usdt, probe, library, pid, attachment);
        last_is_absent = error == -ENOENT && probe->use & IF_PRESENT;
        if (error && !last_is_absent)
            return error;
    }
    return 0;
}

int usdt_attach_sites(struct usdt_reader *usdt, const struct probed_file *library, pid_t pid,
                      struct attachment *attachment)
{
    size_t links = attachment->links.count;
    int error = attach_provider(usdt, usdt->provider, library, pid, attachment);

    /* Without even the first probe of ours, it may be parcagpu's own library. */
    if (error != -ENOENT || usdt->provider != PROVIDER_GPUTAP || attachment->links.count > links)
        return error;
    error = attach_provider(usdt, PROVIDER_PARCAGPU, library, pid, attachment);
    if (!error && usdt->requests && pid != EVERY_PROCESS)
        say("warning: the library in PID %d has only provider parcagpu, which samples kernels and "
            "takes no requests",
            pid);
    return error;
}

int usdt_attach_request(struct usdt_reader *usdt, const struct probed_file *library, pid_t pid,
                        enum request request, struct attachment *attachment)
{
    int error = 0;

    for (const struct probe *probe = probes; probe < probes + COUNT_OF(probes) && !error; probe++)
        if (probe->use == FOR_NAMES || probe->use == request)
            error = attach_probe(usdt, probe, library, pid, attachment);
    return error;
}

int usdt_attach(struct usdt_reader *usdt, int library, pid_t pid, struct attachment *attachment)
{
    struct probed_file probed;
    int error =
        inspect_probes_of(library, &probed) ?: usdt_attach_sites(usdt, &probed, pid, attachment);

    probed_file_free(&probed);
    return error;
}

void links_move(struct links *to, struct links *from)
{
    vec_each (link, from)
        vec_push(to, *link);
    vec_free(from);
}

static void hand_over(struct probe_link link, struct helper *holder)
{
    async_close_hold(holder, link.uprobe.fd);
    uprobe_close(link.uprobe);
}

static void free_links(struct links *links)
{
    vec_each (link, links)
        *link->spec_is_taken = false;
    vec_free(links);
}

struct links links_take_batch(struct links *from)
{
    size_t count = from->at[0].uprobe.perf_link ? 1 : MIN(from->count, MOST_IN_BATCH);
    struct links batch = {0};

    for (size_t i = 0; i < count; i++)
        vec_push(&batch, from->at[i]);
    from->count -= count;
    memmove(from->at, from->at + count, from->count * sizeof *from->at);
    return batch;
}

static void *remove_one(void *outlet)
{
    shelf_drop_one(*(int *)outlet);
    return NULL;
}

void usdt_remove_batch(struct links batch, struct shelf *shelf)
{
    pthread_t threads[MOST_IN_BATCH];
    struct helper holder = {0};
    size_t shelved = 0, started = 0;

    vec_each (link, &batch) {
        if (link->uprobe.perf_link) {
            hand_over(*link, &holder);
        } else {
            shelf_put(shelf, link->uprobe.fd);
            uprobe_close(link->uprobe);
            shelved++;
        }
    }

    int outlet = shelf_seal(shelf, HELPER_START_MS);
    while (shelved--) {
        if (thread_start(&threads[started], remove_one, &outlet))
            shelf_drop_one(outlet);
        else
            started++;
    }
    async_close_finish(&holder);
    while (started)
        pthread_join(threads[--started], NULL);
    close(outlet);
    free_links(&batch);
}

/* A holder's exit removes its last link first. Several can remove multi-uprobe links at once. */
static void remove_links(struct links *links)
{
    size_t share = MAX(FEWEST_FOR_HOLDER, links->count / MOST_HOLDERS + 1);
    struct helper holder = {0};

    for (size_t i = 0; i < links->count; i++) {
        hand_over(links->at[i], &holder);
        if (!links->at[i].uprobe.perf_link && (i + 1) % share == 0)
            helper_release(&holder);
    }
    helper_release(&holder);
    free_links(links);
}

void usdt_end_name_request(struct attachment *attachment)
{
    remove_links(&attachment->name_requests);
}

void usdt_detach(struct attachment *attachment)
{
    links_move(&attachment->name_requests, &attachment->links);
    remove_links(&attachment->name_requests);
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
