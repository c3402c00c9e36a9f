/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */
/*
 * Where a USDT probe has its arguments: a value of libbpf's map __bpf_usdt_specs. gputap fills that
 * map itself, since libbpf would parse the job's library in the collector to do it. gputap.bpf.c
 * checks this layout against libbpf's.
 */
#pragma once

#include <linux/types.h>

#define PROBE_SPECS 16384 /* one for each probe in each process */
#define PROBE_ARGUMENTS 12

enum argument_place {
    IN_CONSTANT,
    IN_REGISTER,
    IN_MEMORY
};

struct probe_argument {
    __u64 value; /* the constant, or what is added to the register to make an address */
    __u32 place;
    __u16 register_offset; /* in struct pt_regs */
    __u8 is_signed;
    __u8 unused_bits; /* of 64 */
};

struct probe_spec {
    struct probe_argument arguments[PROBE_ARGUMENTS];
    __u64 cookie;
    __u16 count;
};
