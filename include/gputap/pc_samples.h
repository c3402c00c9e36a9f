/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */
/* The message that PC sampling adds. The rules of <gputap/messages.h> hold. */
#ifndef GPUTAP_PC_SAMPLES_H
#define GPUTAP_PC_SAMPLES_H

#include <gputap/messages.h>

/* GPUTAP_MSG_PC_SAMPLES. Texts are ids from GPUTAP_MSG_NAME. Tail: struct gputap_pc_sample. */
struct gputap_pc_samples {
    struct gputap_message head;
    __u64 dropped;      /* samples that the hardware had no room for */
    __u64 withheld;     /* samples over the rate limit */
    __u64 unattributed; /* samples in code that CUPTI cannot name */
    __u64 problem;      /* why PC sampling is off, or 0 */
    __u32 device;
    __u32 factor; /* each multiprocessor is sampled every 2^factor cycles */
};

/* How often warps were found at one instruction for one reason. */
struct gputap_pc_sample {
    __u64 function; /* a kernel, or a device function that was not inlined */
    __u64 reason;   /* CUPTI's name for it */
    __u64 file;     /* 0 without line information */
    __u32 line;
    __u32 offset; /* in the function */
    __u32 samples;
    __u32 reserved;
};

#endif
