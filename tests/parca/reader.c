/*
 * parca_reader OBJECT LIBRARY OUTPUT
 *
 * Takes a count and that many struct site from standard input, and attaches to them in every
 * process, as plain uprobes. Then it prints a line, and appends each struct reading to OUTPUT until
 * its input ends.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/parca/reader.h"

struct site {
    __u64 probe, offset, semaphore_offset;
    struct operands operands;
};

static int put_reading(void *output, void *reading, size_t size)
{
    return fwrite(reading, size, 1, output) == 1 ? 0 : -1;
}

static struct bpf_link *attach(struct bpf_object *object, const char *library)
{
    struct site site;

    if (fread(&site, sizeof site, 1, stdin) != 1)
        errx(2, "too few sites");

    LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = site.semaphore_offset,
                .bpf_cookie = site.probe);
    if (bpf_map_update_elem(bpf_object__find_map_fd_by_name(object, "specs"), &(__u32){site.probe},
                            &site.operands, BPF_ANY))
        err(1, "cannot store the operands");

    struct bpf_link *link = bpf_program__attach_uprobe_opts(
        bpf_object__find_program_by_name(object, "on_probe"), -1, library, site.offset, &options);
    if (!link)
        err(1, "cannot attach to %s", library);
    return link;
}

int main(int argc, char **argv)
{
    struct bpf_link *links[READER_PROBES];
    int count = getchar();

    if (argc != 4 || count < 0 || count > READER_PROBES)
        errx(2, "usage: parca_reader OBJECT LIBRARY OUTPUT < SITES");

    struct bpf_object *object = bpf_object__open(argv[1]);
    FILE *output = fopen(argv[3], "w");
    if (!object || !output || bpf_object__load(object))
        err(1, "cannot start");
    for (int i = 0; i < count; i++)
        links[i] = attach(object, argv[2]);

    struct ring_buffer *ring = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "readings"),
                                                put_reading, output, NULL);
    puts("attached");
    fflush(stdout);
    for (int ended = 0; !ended;) {
        ended = poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 10);
        if (!ring || ring_buffer__consume(ring) < 0)
            err(1, "cannot copy the readings");
    }
    ring_buffer__free(ring);
    while (count--)
        bpf_link__destroy(links[count]);
    bpf_object__close(object);
    return fclose(output) != 0;
}
