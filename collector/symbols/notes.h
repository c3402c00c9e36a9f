/* The USDT probes that an ELF file declares in its notes. */
#pragma once

#include <gelf.h>

#include "bpf/probe_spec.h"
#include "common/base.h"

struct probe_site {
    char provider[16], name[32];
    uint64_t offset, semaphore_offset; /* in the file; the second may be 0 */
    struct probe_spec spec;
    uint64_t has_spec; /* 0 if an argument is in a place that BPF cannot read */
};

/* Runs only in the sandbox. Returns how many sites it found, up to `most`, or -ENOEXEC. */
int notes_read_probes(Elf *elf, struct probe_site *sites, int most);

/* Whether a site from the sandbox can be given to the kernel. */
bool probe_site_is_sound(const struct probe_site *site);
