// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Reads provider parcagpu by the rules of Parca's collector, over-reads included. It shares nothing
 * with gputap's own programs or declarations: offsets are the contract's numbers.
 */
#include <linux/bpf.h>
#include <linux/ptrace.h>

#include <bpf/bpf_helpers.h>

#include "tests/parca/reader.h"

char LICENSE[] SEC("license") = "GPL";

enum {
    MOST_RECORDS = 128,
    GROUP = 16,
    RECORD_BYTES = 160,
    PC_RECORD_BYTES = 60,
    STALL_ARRAY_BYTES = 512,
    NAME_SLOTS = 64,
    NAME_BYTES = 64,
};

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 32 << 20);
} readings SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, READER_PROBES);
    __type(key, __u32);
    __type(value, struct operands);
} specs SEC(".maps");

static __always_inline __u64 value_of(const void *registers, const struct operand *operand)
{
    int unused_bits = 64 - 8 * (operand->size < 0 ? -operand->size : operand->size);
    __u64 value = operand->value;

    if (operand->kind != OPERAND_CONSTANT)
        bpf_probe_read_kernel(&value, sizeof value, (const __u64 *)registers + operand->slot);
    if (operand->kind == OPERAND_MEMORY)
        bpf_probe_read_user(&value, sizeof value, (const void *)(value + operand->value));
    value <<= unused_bits;
    return operand->size < 0 ? (__u64)((__s64)value >> unused_bits) : value >> unused_bits;
}

static __always_inline struct reading *begin(__u32 probe)
{
    struct reading *reading = bpf_ringbuf_reserve(&readings, sizeof *reading, 0);
    __u64 ids = bpf_get_current_pid_tgid();

    if (reading)
        *reading = (struct reading){.probe = probe, .pid = ids >> 32, .tid = (__u32)ids};
    return reading;
}

static __always_inline void finish_with_name(struct reading *reading, __u64 name)
{
    if (bpf_probe_read_user_str(reading->text, sizeof reading->text, (const void *)name) < 0)
        reading->failed_reads++;
    bpf_ringbuf_submit(reading, 0);
}

/* Not static, so that the verifier checks it once. */
int read_record(__u64 address);

__noinline int read_record(__u64 address)
{
    union {
        __u32 narrow[RECORD_BYTES / 4];
        __u64 wide[RECORD_BYTES / 8];
    } record;
    long failed = bpf_probe_read_user(&record, sizeof record, (const void *)address);

    if (!failed && record.narrow[0] != 3 && record.narrow[0] != 10)
        return 0;

    struct reading *reading = begin(READER_BATCH);
    if (!reading)
        return 0;
    reading->failed_reads = failed != 0;
    reading->values[0] = record.wide[16 / 8];
    reading->values[1] = record.wide[24 / 8];
    reading->values[2] = record.narrow[92 / 4];
    reading->values[3] = record.narrow[40 / 4];
    reading->values[4] = record.narrow[48 / 4];
    reading->values[5] = record.narrow[156 / 4];
    reading->values[6] = record.wide[144 / 8];
    finish_with_name(reading, record.wide[104 / 8]);
    return 0;
}

int read_pc_record(__u64 address);

/* Values: CRC, offset, count of stalls, correlation id, and the first stall. */
__noinline int read_pc_record(__u64 address)
{
    struct reading *reading = begin(READER_PC_BATCH);
    __u64 record[8] = {0};

    if (!reading)
        return 0;
    reading->failed_reads =
        bpf_probe_read_user(record, PC_RECORD_BYTES, (const void *)address) != 0;
    for (int offset = STALL_ARRAY_BYTES - sizeof reading->text; offset >= 0;
         offset -= sizeof reading->text)
        reading->failed_reads += bpf_probe_read_user(reading->text, sizeof reading->text,
                                                     (const char *)record[48 / 8] + offset) != 0;
    reading->values[0] = record[8 / 8];
    reading->values[1] = record[16 / 8];
    reading->values[2] = record[40 / 8];
    reading->values[3] = record[56 / 8];
    reading->values[4] = *(const __u64 *)reading->text;
    finish_with_name(reading, record[32 / 8]);
    return 0;
}

/* Values: the slot, and the count that was given. */
static __always_inline void read_stall_names(const char *names, __u32 count)
{
    for (__u64 slot = 0; slot < NAME_SLOTS; slot++) {
        struct reading *reading = begin(READER_STALL_NAMES);

        if (!reading)
            return;
        reading->values[0] = slot;
        reading->values[1] = count;
        reading->failed_reads =
            bpf_probe_read_user(reading->text, NAME_BYTES, names + slot * NAME_BYTES) != 0;
        bpf_ringbuf_submit(reading, 0);
    }
}

/* A group that cannot be read comes as null pointers, each of which is a failed read. */
static __always_inline void read_batch(const __u64 *records, __u32 count, int (*read)(__u64))
{
    for (__u32 first = 0; first < MOST_RECORDS && first < count; first += GROUP) {
        __u64 group[GROUP];

        bpf_probe_read_user(group, sizeof group, records + first);
#pragma unroll
        for (__u32 i = 0; i < GROUP; i++)
            if (first + i < count)
                read(group[i]);
    }
}

SEC("uprobe")
int on_probe(struct pt_regs *registers)
{
    __u32 probe = (__u32)bpf_get_attach_cookie(registers);
    const struct operands *operands = bpf_map_lookup_elem(&specs, &probe);

    if (!operands)
        return 0;

    const void *pointer = (const void *)value_of(registers, &operands->at[0]);
    __u32 count = (__u32)value_of(registers, &operands->at[1]);
    if (probe == READER_BATCH || probe == READER_PC_BATCH || probe == READER_STALL_NAMES) {
        if (probe == READER_BATCH)
            read_batch(pointer, count, read_record);
        else if (probe == READER_PC_BATCH)
            read_batch(pointer, count, read_pc_record);
        else
            read_stall_names(pointer, count);
        return 0;
    }

    struct reading *reading = begin(probe);
    if (!reading)
        return 0;
    for (int i = 0; i < READER_OPERANDS; i++)
        reading->values[i] = value_of(registers, &operands->at[i]);
    if (probe == READER_ERROR) {
        if (bpf_probe_read_user_str(reading->component, sizeof reading->component,
                                    (const void *)reading->values[2]) < 0)
            reading->failed_reads++;
        finish_with_name(reading, reading->values[1]);
    } else if (probe == READER_CUBIN) {
        finish_with_name(reading, reading->values[1]);
    } else if (probe == READER_KERNEL) {
        finish_with_name(reading, reading->values[7]);
    } else {
        bpf_ringbuf_submit(reading, 0);
    }
    return 0;
}
