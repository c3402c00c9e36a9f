/*
 * A third party's collector: prints each sampled kernel of one process, from the public BPF object
 * and event layouts alone.
 *
 *     cc consumer.c -lbpf -o consumer
 *     sudo ./consumer /usr/local/lib/gputap/gputap.bpf.o /usr/local/lib/libgputap.so PID
 */
#include <bpf/libbpf.h>
#include <err.h>
#include <gputap/events.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static int print_kernel(void *context, void *data, size_t size)
{
    const struct gputap_kernel_event *kernel = data;

    (void)context;
    if (size < sizeof *kernel || kernel->head.type != GPUTAP_EVENT_KERNEL)
        return 0;
    printf("%llu ns, stream %u, %llu events lost: ", kernel->end_ns - kernel->start_ns,
           kernel->stream, kernel->head.events_lost);
    /* The profiled program chose this name, so keep it from driving the terminal. */
    for (const char *c = kernel->name; *c; c++)
        putchar(*c >= ' ' && *c <= '~' ? *c : '?');
    putchar('\n');
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: consumer gputap.bpf.o libgputap.so PID");

    pid_t pid = (pid_t)strtol(argv[3], NULL, 10);
    struct bpf_object *object = bpf_object__open(argv[1]);
    if (!object || bpf_object__load(object))
        err(1, "cannot load %s", argv[1]);

    /* Attaching raises the probe's semaphore, and that wakes the agent. */
    struct bpf_link *link =
        bpf_program__attach_usdt(bpf_object__find_program_by_name(object, "on_parcagpu_kernel"),
                                 pid, argv[2], "parcagpu", "kernel_executed", NULL);
    struct ring_buffer *ring = ring_buffer__new(
        bpf_object__find_map_fd_by_name(object, "cupti_events"), print_kernel, NULL, NULL);
    if (!link || !ring)
        err(1, "cannot attach to %s in PID %d", argv[2], pid);

    /* The programs seldom wake a reader, to spare the profiled program, so drain after a timeout
     * too. */
    for (int alive = 1; alive; fflush(stdout)) {
        alive = kill(pid, 0) == 0;
        ring_buffer__poll(ring, 100);
        ring_buffer__consume(ring);
    }
    ring_buffer__free(ring);
    bpf_link__destroy(link);
    bpf_object__close(object);
    return 0;
}
