/* What the two halves of the stand-in for Parca's collector share. */
#pragma once

#include <linux/types.h>

enum reader_probe {
    READER_CORRELATION,
    READER_KERNEL,
    READER_BATCH,
    READER_ERROR,
    READER_PC_BATCH,
    READER_STALL_NAMES,
    READER_CUBIN,
    READER_CONFIG,
    READER_PROBES
};

enum {
    READER_OPERANDS = 8
};

enum operand_kind {
    OPERAND_CONSTANT,
    OPERAND_REGISTER,
    OPERAND_MEMORY
};

/* As tests/parca/notes.py decodes it. */
struct operand {
    __s64 value; /* the constant, or the offset from the register */
    __u32 kind;
    __u32 slot; /* of the register, among the words of struct pt_regs */
    __s32 size; /* negative if signed */
    __u32 reserved;
};

struct operands {
    struct operand at[READER_OPERANDS];
};

struct reading {
    __u32 probe, pid, tid;
    __u32 failed_reads;
    __u64 values[READER_OPERANDS]; /* a record's fields are in kernel_executed's order */
    char text[256], component[64];
};
