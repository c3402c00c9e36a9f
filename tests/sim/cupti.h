/* What the parts of the simulated CUPTI share. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "common/cupti_abi.h"
#include "common/cupti_pc_abi.h"

#define DECLARE(name, parameters) int cupti##name parameters;
CUPTI_FUNCTIONS(DECLARE)
CUPTI_PC_FUNCTIONS(DECLARE)
int cuptiEnableDomain(__u32 enable, void *subscriber, __u32 domain);
int cuptiGetGraphExecId(void *graph, __u32 *id);
int cuptiGetTimestamp(__u64 *time);

void start_cupti(void);
int injected_result(const char *function);

#define MAY_FAIL_UNSTARTED()                                                                       \
    do {                                                                                           \
        int injected = injected_result(__func__);                                                  \
        if (injected)                                                                              \
            return injected;                                                                       \
    } while (0)

/* Nearly every call starts CUPTI, even one that fails. */
#define MAY_FAIL()                                                                                 \
    do {                                                                                           \
        start_cupti();                                                                             \
        MAY_FAIL_UNSTARTED();                                                                      \
    } while (0)

int cuptiUnsubscribe(void *subscriber);
bool is_pc_sampling(void);
extern atomic_bool was_tracing_turned_off;
