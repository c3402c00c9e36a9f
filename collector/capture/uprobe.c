#include "collector/capture/uprobe.h"

#include <bpf/bpf.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base.h"

/* libbpf and the kernel's headers in Debian 12 are older than BPF_TRACE_UPROBE_MULTI. */
#define MULTI_UPROBE ((enum bpf_attach_type)48)

/* The part of union bpf_attr that is for such a link. */
struct link_request {
    __u32 program, target, attach_type, flags;
    __u64 path, offsets, semaphore_offsets, cookies;
    __u32 count, uprobe_flags, pid, padding;
};

/* Returns a descriptor or -errno. A PID of 0 means every process. */
static int create_link(int program, const struct uprobe_place *place, pid_t pid, uint64_t cookie)
{
    struct link_request request = {.program = (__u32)program,
                                   .attach_type = MULTI_UPROBE,
                                   .path = (uintptr_t)place->path,
                                   .offsets = (uintptr_t)&place->offset,
                                   .semaphore_offsets = (uintptr_t)&place->semaphore_offset,
                                   .cookies = (uintptr_t)&cookie,
                                   .count = 1,
                                   .pid = (__u32)pid};
    int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof request);

    return fd < 0 ? -errno : fd;
}

/*
 * A kernel that has such links refuses a directory with EBADF. At first they fired in one thread of
 * a process only. The fix for that, in Linux 6.10, also made a negative PID an invalid one.
 */
static bool has_sound_links(void)
{
    const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                           {.code = BPF_JMP | BPF_EXIT}};
    const struct uprobe_place directory = {.path = "/"};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = MULTI_UPROBE);
    int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", return_zero,
                                COUNT_OF(return_zero), &options);

    if (program < 0)
        return false;

    bool is_sound = create_link(program, &directory, 0, 0) == -EBADF &&
                    create_link(program, &directory, -1, 0) == -EINVAL;
    close(program);
    return is_sound;
}

void uprobe_prepare(struct bpf_object *object)
{
    bool uses_links = has_sound_links();
    struct bpf_program *program;

    bpf_object__for_each_program (program, object) {
        /* A change of type keeps libbpf 1.3 and later from choosing the way by itself. */
        bpf_program__set_type(program, BPF_PROG_TYPE_TRACEPOINT);
        bpf_program__set_type(program, BPF_PROG_TYPE_KPROBE);
        if (uses_links)
            bpf_program__set_expected_attach_type(program, MULTI_UPROBE);
    }
}

/* With an offset given, libbpf does not open the file. */
int uprobe_attach(struct uprobe *uprobe, const struct bpf_program *program,
                  const struct uprobe_place *place, uint64_t cookie)
{
    if (bpf_program__expected_attach_type(program) == MULTI_UPROBE) {
        *uprobe = (struct uprobe){
            create_link(bpf_program__fd(program), place, MAX(place->pid, 0), cookie), NULL};
        return MIN(uprobe->fd, 0);
    }

    LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = place->semaphore_offset,
                .bpf_cookie = cookie);
    struct bpf_link *link =
        bpf_program__attach_uprobe_opts(program, place->pid, place->path, place->offset, &options);
    if (!link)
        return -errno ?: -EINVAL;
    *uprobe = (struct uprobe){bpf_link__fd(link), link};
    return 0;
}

void uprobe_close(struct uprobe uprobe)
{
    if (uprobe.perf_link)
        bpf_link__destroy(uprobe.perf_link);
    else
        close(uprobe.fd);
}
