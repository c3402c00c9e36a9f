/* Reads from a loaded object's .eh_frame how to get from a frame to its caller's. */
#pragma once

#include <link.h>
#include <stdint.h>

enum cfa_base {
    CFA_UNKNOWN,   /* no call-frame information, or of a kind that is not understood */
    CFA_OUTERMOST, /* there is no caller */
    CFA_FROM_SP,
    CFA_FROM_FP,
    CFA_SAVED_AT_FP, /* a realigned stack: the CFA is stored at an offset from the frame pointer */
};

/* The CFA is the stack pointer at the call that made the frame. */
struct unwind_rule {
    int32_t cfa_offset;
    int16_t fp_offset; /* where the caller's frame pointer is, from the CFA; 0 if it is unchanged */
    int16_t return_offset;
    enum cfa_base base;
};

/* The object's tables may be damaged: nothing outside its readable segments is read. */
struct unwind_rule cfi_rule(const struct dl_phdr_info *object, uintptr_t address);
